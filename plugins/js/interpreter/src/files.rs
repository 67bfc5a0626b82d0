//! Files and standard streams. What fails throws an error that has only Node's `code`.

use std::fs::{self, File, FileTimes, Metadata};
use std::io::{self, ErrorKind, Read, Write};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rquickjs::function::Func;
use rquickjs::{Ctx, Exception, Object, Result, TypedArray};
use serde_json::json;

use crate::native::bytes_of;

fn code(error: &io::Error) -> &'static str {
    /// WASI's, which the standard library gives no kind.
    const NOT_EMPTY: i32 = 55;
    match error.kind() {
        ErrorKind::NotFound => "ENOENT",
        ErrorKind::PermissionDenied => "EPERM",
        ErrorKind::AlreadyExists => "EEXIST",
        ErrorKind::IsADirectory => "EISDIR",
        ErrorKind::NotADirectory => "ENOTDIR",
        ErrorKind::CrossesDevices => "EXDEV",
        ErrorKind::InvalidInput | ErrorKind::InvalidFilename => "EINVAL",
        ErrorKind::BrokenPipe => "EPIPE",
        _ if error.raw_os_error() == Some(NOT_EMPTY) => "ENOTEMPTY",
        _ => "EIO",
    }
}

fn thrown<T>(ctx: &Ctx, result: io::Result<T>) -> Result<T> {
    result.or_else(|error| {
        let words = belay_sdk::Error::from(io::Error::new(error.kind(), error.to_string())).message;
        let exception = Exception::from_message(ctx.clone(), &words)?;
        exception.set("code", code(&error))?;
        Err(exception.throw())
    })
}

/// With no path, the standard input.
fn read<'js>(ctx: Ctx<'js>, path: Option<String>) -> Result<TypedArray<'js, u8>> {
    let mut bytes = Vec::new();
    let read = match path {
        Some(path) if fs::metadata(&path).is_ok_and(|meta| meta.is_dir()) => {
            Err(ErrorKind::IsADirectory.into())
        }
        Some(path) => File::open(path).and_then(|mut file| file.read_to_end(&mut bytes)),
        None => io::stdin().read_to_end(&mut bytes),
    };
    thrown(&ctx, read)?;
    TypedArray::new(ctx, bytes)
}

/// `flag` is one of Node's, such as `w`, `a` or `wx`.
fn write(ctx: Ctx, path: String, bytes: TypedArray<u8>, flag: String) -> Result<()> {
    let mut options = File::options();
    options.write(true).create(!flag.contains('r')).create_new(flag.contains('x'));
    let file = options.append(flag.contains('a')).truncate(flag.contains('w')).open(path);
    thrown(&ctx, file.and_then(|mut file| file.write_all(&bytes_of(&bytes))))
}

fn print(ctx: Ctx, descriptor: u8, bytes: TypedArray<u8>) -> Result<()> {
    let stream: &mut dyn Write = if descriptor == 1 { &mut io::stdout() } else { &mut io::stderr() };
    thrown(&ctx, stream.write_all(&bytes_of(&bytes)).and_then(|()| stream.flush()))
}

fn milliseconds(time: io::Result<SystemTime>) -> f64 {
    time.ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default().as_secs_f64() * 1000.0
}

fn kind(kind: fs::FileType) -> &'static str {
    match (kind.is_file(), kind.is_dir(), kind.is_symlink()) {
        (true, ..) => "file",
        (_, true, _) => "folder",
        (.., true) => "link",
        _ => "other",
    }
}

/// As JSON.
fn stat(ctx: Ctx, path: String, follows: bool) -> Result<String> {
    let meta: Metadata = thrown(&ctx, if follows { fs::metadata(path) } else { fs::symlink_metadata(path) })?;
    let times = [meta.accessed(), meta.modified(), meta.created()].map(milliseconds);
    Ok(json!({"kind": kind(meta.file_type()), "size": meta.len(), "times": times}).to_string())
}

/// Each name with its kind.
fn list(ctx: Ctx, path: String) -> Result<Vec<Vec<String>>> {
    let entry = |entry: io::Result<fs::DirEntry>| {
        let entry = entry?;
        Ok(vec![entry.file_name().to_string_lossy().into(), kind(entry.file_type()?).into()])
    };
    thrown(&ctx, fs::read_dir(path).and_then(|entries| entries.map(entry).collect()))
}

fn set_times(ctx: Ctx, path: String, accessed: f64, modified: f64) -> Result<()> {
    let time = |seconds| UNIX_EPOCH + Duration::try_from_secs_f64(seconds).unwrap_or_default();
    let times = FileTimes::new().set_accessed(time(accessed)).set_modified(time(modified));
    thrown(&ctx, File::options().write(true).open(path).and_then(|file| file.set_times(times)))
}

pub fn add(native: &Object) -> Result<()> {
    native.set("read", Func::from(read))?;
    native.set("write", Func::from(write))?;
    native.set("print", Func::from(print))?;
    native.set("stat", Func::from(stat))?;
    native.set("list", Func::from(list))?;
    native.set("setTimes", Func::from(set_times))?;
    native.set("makeFolder", Func::from(|ctx: Ctx, path: String| thrown(&ctx, fs::create_dir(path))))?;
    native.set("removeFolder", Func::from(|ctx: Ctx, path: String| thrown(&ctx, fs::remove_dir(path))))?;
    native.set("removeFile", Func::from(|ctx: Ctx, path: String| thrown(&ctx, fs::remove_file(path))))?;
    native
        .set("rename", Func::from(|ctx: Ctx, from: String, to: String| thrown(&ctx, fs::rename(from, to))))?;
    let read_link =
        |ctx: Ctx, path: String| thrown(&ctx, fs::read_link(path).map(|to| to.display().to_string()));
    native.set("readLink", Func::from(read_link))
}
