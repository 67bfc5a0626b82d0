//! Text whose charset is not declared, which the parser takes for UTF-8.

use belay_sdk::text::decode;
use mail_parser::decoders::charsets::map::charset_decoder;
use mail_parser::{Message, MessageParser, MimeHeaders, PartType};

use crate::attachments;

/// Decodes anew the headers and texts where the parser put U+FFFD, also in mails attached `depth` deep.
pub fn mend(message: &mut Message, depth: usize) {
    let raw: &[u8] = &message.raw_message;
    for part in &mut message.parts {
        let head = raw.get(part.offset_header as usize..part.offset_body as usize).unwrap_or_default();
        if str::from_utf8(head).is_err() {
            let head = decode(head, None);
            let parsed = MessageParser::default().parse_headers(head.as_bytes()).map(Message::into_owned);
            if let Some(mended) = parsed.and_then(|mut parsed| parsed.parts.pop()) {
                part.headers = mended.headers;
            }
        }
        let charset = part.content_type().and_then(|kind| kind.attribute("charset"));
        let is_declared = charset.is_some_and(|name| charset_decoder(name.as_bytes()).is_some());
        let is_damaged = part.is_text() && part.text_contents().is_some_and(|text| text.contains('\u{fffd}'));
        let mended =
            (is_damaged && !is_declared).then(|| decode(&attachments::bytes(raw, part), None).into_owned());
        match (&mut part.body, mended) {
            (PartType::Text(text) | PartType::Html(text), Some(mended)) => *text = mended.into(),
            (PartType::Message(inner), _) if depth > 0 => mend(inner, depth - 1),
            _ => {}
        }
    }
}
