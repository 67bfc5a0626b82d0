//! Turns the plain cases of legacy exceptions, which wasmtime does not run, into standard ones. They are what a C
//! program's `setjmp` becomes, as in pandoc.
//!
//! `try BODY catch TAG HANDLER end` is `block block try_table (catch TAG 0) BODY end br 1 end HANDLER end`, with one
//! inner block for each handler.

use std::borrow::Cow;

use wasm_encoder::reencode::{Reencode, RoundtripReencoder};
use wasm_encoder::{BlockType, Catch, CodeSection, Function, Module, RawSection};
use wasmparser::{
    BinaryReader, CodeSectionReader, CompositeInnerType, FunctionBody, Operator, Parser, Payload,
};

/// The module must be valid. `None` if it has more than the plain cases: `rethrow`, `delegate`, a `try` that takes
/// values, or a tag with several.
pub(in crate::plugin) fn standardise(wasm: &[u8]) -> Option<Cow<'_, [u8]>> {
    let mut module = Module::new();
    let mut is_changed = false;
    let mut types = Vec::new();
    let mut tags = Vec::new();
    for payload in Parser::new(0).parse_all(wasm) {
        let payload = payload.ok()?;
        match &payload {
            Payload::TypeSection(groups) => {
                types.extend(
                    groups.clone().into_iter().flatten().flat_map(|group| group.into_types()).map(caught),
                );
            }
            Payload::TagSection(all) => {
                tags.extend(
                    all.clone().into_iter().flatten().map(|tag| *types.get(tag.func_type_idx as usize)?),
                );
            }
            Payload::CodeSectionStart { range, .. } => {
                let mut code = CodeSection::new();
                for body in
                    CodeSectionReader::new(BinaryReader::new(wasm.get(range.clone())?, range.start)).ok()?
                {
                    let body = body.ok()?;
                    let is_try = |operator| matches!(operator, Ok(Operator::Try { .. }));
                    if body.get_operators_reader().ok()?.into_iter().any(is_try) {
                        code.function(&translate(&body, &tags)?);
                        is_changed = true;
                    } else {
                        code.raw(body.as_bytes());
                    }
                }
                module.section(&code);
                continue;
            }
            _ => {}
        }
        if let Some((id, range)) = payload.as_section() {
            module.section(&RawSection { id, data: &wasm[range] });
        }
    }
    Some(if is_changed { module.finish().into() } else { wasm.into() })
}

/// The block that ends with what a tag of this type carries.
fn caught(ty: wasmparser::SubType) -> Option<BlockType> {
    let CompositeInnerType::Func(function) = ty.composite_type.inner else { return None };
    match function.params() {
        [] => Some(BlockType::Empty),
        [only] => RoundtripReencoder.val_type(*only).ok().map(BlockType::Result),
        _ => None,
    }
}

/// For each `try`, in order, the tag of each of its handlers. `None` is for `catch_all`.
fn handlers(operators: &[Operator]) -> Option<Vec<Vec<Option<u32>>>> {
    let (mut all, mut open) = (Vec::<Vec<_>>::new(), vec![None]);
    for operator in operators {
        match *operator {
            Operator::Try { .. } => {
                open.push(Some(all.len()));
                all.push(Vec::new());
            }
            Operator::Block { .. } | Operator::Loop { .. } | Operator::If { .. } => open.push(None),
            Operator::Catch { tag_index } => all[(*open.last()?)?].push(Some(tag_index)),
            Operator::CatchAll => all[(*open.last()?)?].push(None),
            Operator::End => _ = open.pop(),
            Operator::Rethrow { .. }
            | Operator::Delegate { .. }
            | Operator::TryTable { .. }
            | Operator::BrOnNull { .. }
            | Operator::BrOnNonNull { .. }
            | Operator::BrOnCast { .. }
            | Operator::BrOnCastFail { .. } => return None,
            _ => {}
        }
    }
    Some(all)
}

/// One of the function's own blocks.
#[derive(Default)]
struct Frame {
    /// How many added blocks are open around it.
    around: u32,
    /// How many are open directly inside it.
    added: u32,
    /// Whether the innermost of those is its `try_table`.
    is_trying: bool,
}

fn translate(body: &FunctionBody, tags: &[Option<BlockType>]) -> Option<Function> {
    let operators: Vec<_> = body.get_operators_reader().ok()?.into_iter().collect::<Result<_, _>>().ok()?;
    let mut handlers = handlers(&operators)?.into_iter();
    let mut function = RoundtripReencoder.new_function_with_parsed_locals(body).ok()?;
    let mut frames = vec![Frame::default()];
    for operator in operators {
        let open = frames.last().map_or(0, |frame| frame.around + frame.added);
        let depth = |own: u32| own + open - frames[frames.len() - 1 - own as usize].around;
        let mut code = function.instructions();
        match operator {
            Operator::Try { blockty: wasmparser::BlockType::FuncType(_) } => return None,
            Operator::Try { blockty } => {
                let (ty, own) = (RoundtripReencoder.block_type(blockty).ok()?, handlers.next()?);
                code.block(ty);
                for tag in own.iter().rev() {
                    code.block(tag.map_or(Some(BlockType::Empty), |tag| *tags.get(tag as usize)?)?);
                }
                let catch = |(label, tag): (u32, &Option<u32>)| {
                    tag.map_or(Catch::All { label }, |tag| Catch::One { tag, label })
                };
                code.try_table(ty, Vec::from_iter((0..).zip(&own).map(catch)));
                frames.push(Frame { around: open, added: own.len() as u32 + 1, is_trying: true });
            }
            Operator::Catch { .. } | Operator::CatchAll | Operator::End => {
                let frame = frames.last_mut()?;
                if std::mem::take(&mut frame.is_trying) {
                    code.end();
                    frame.added -= 1;
                }
                if operator == Operator::End {
                    frames.pop();
                } else {
                    code.br(frame.added);
                    frame.added -= 1;
                }
                code.end();
            }
            Operator::Br { relative_depth } => _ = code.br(depth(relative_depth)),
            Operator::BrIf { relative_depth } => _ = code.br_if(depth(relative_depth)),
            Operator::BrTable { targets } => {
                code.br_table(
                    Vec::from_iter(targets.targets().flatten().map(depth)),
                    depth(targets.default()),
                );
            }
            other => {
                if matches!(other, Operator::Block { .. } | Operator::Loop { .. } | Operator::If { .. }) {
                    frames.push(Frame { around: open, ..Frame::default() });
                }
                function.instruction(&RoundtripReencoder.instruction(other).ok()?);
            }
        }
    }
    Some(function)
}
