//! WASI's filesystem calls, each handed to the view.
//!
//! The bindings are wasmtime-wasi's, and name its descriptor types. The table holds ours under the
//! same numbers, and checks their type on every use.

use belay_journal::{Handle, Kind, Open, Stat, Time};
use wasmtime::component::Resource;
use wasmtime_wasi::p2::bindings::clocks::wall_clock::Datetime;
use wasmtime_wasi::p2::bindings::filesystem::preopens;
use wasmtime_wasi::p2::bindings::filesystem::types::ErrorCode;
use wasmtime_wasi::p2::bindings::sync::filesystem::types::{
    self, Advice, DescriptorFlags, DescriptorStat, DescriptorType, DirectoryEntry, DirectoryEntryStream,
    MetadataHashValue, NewTimestamp, OpenFlags, PathFlags,
};
use wasmtime_wasi::p2::{DynInputStream, DynOutputStream, FsError, FsResult};

use super::streams::{CHUNK, FileStream};
use crate::host::Host;

type Fd = Resource<types::Descriptor>;

const SECOND: Time = 1_000_000_000;

struct Descriptor {
    handle: Handle,
    kind: Kind,
    flags: DescriptorFlags,
}

/// A folder's entries as they were when the listing began.
struct Listing(std::vec::IntoIter<(String, Kind)>);

fn retype<A: 'static, B: 'static>(resource: &Resource<A>) -> Resource<B> {
    Resource::new_own(resource.rep())
}

fn descriptor_type(kind: Kind) -> DescriptorType {
    match kind {
        Kind::File => DescriptorType::RegularFile,
        Kind::Folder => DescriptorType::Directory,
        Kind::Link => DescriptorType::SymbolicLink,
        // The preview 1 adapter traps on a socket, and libc has no name for a pipe.
        Kind::Fifo | Kind::Socket | Kind::Device => DescriptorType::Unknown,
    }
}

fn descriptor_stat(stat: Stat) -> DescriptorStat {
    let time = |time: Time| {
        Some(Datetime { seconds: (time.max(0) / SECOND) as u64, nanoseconds: (time.max(0) % SECOND) as u32 })
    };
    DescriptorStat {
        type_: descriptor_type(stat.kind),
        link_count: stat.links,
        size: stat.size,
        data_access_timestamp: time(stat.atime),
        data_modification_timestamp: time(stat.mtime),
        status_change_timestamp: time(stat.ctime),
    }
}

fn time(time: NewTimestamp) -> Option<Time> {
    match time {
        NewTimestamp::NoChange => None,
        NewTimestamp::Now => std::time::UNIX_EPOCH.elapsed().ok().map(|now| now.as_nanos() as Time),
        NewTimestamp::Timestamp(time) => {
            Some(Time::from(time.seconds) * SECOND + Time::from(time.nanoseconds))
        }
    }
}

impl Host {
    fn descriptor(&self, fd: &Fd) -> FsResult<&Descriptor> {
        Ok(self.table.get(&retype(fd))?)
    }

    fn handle(&self, fd: &Fd) -> FsResult<&Handle> {
        Ok(&self.descriptor(fd)?.handle)
    }

    /// The handle of a file that was opened for `purpose`.
    fn file(&self, fd: &Fd, purpose: DescriptorFlags) -> FsResult<&Handle> {
        match self.descriptor(fd)? {
            Descriptor { kind: Kind::Folder, .. } if purpose == DescriptorFlags::READ => {
                Err(ErrorCode::IsDirectory.into())
            }
            Descriptor { kind: Kind::File, flags, handle } if flags.contains(purpose) => Ok(handle),
            _ => Err(ErrorCode::BadDescriptor.into()),
        }
    }

    fn locate(&self, fd: &Fd, flags: PathFlags, path: &str) -> FsResult<Handle> {
        let base = self.handle(fd)?;
        Ok(self.files.with(|view| view.locate(base, path, flags.contains(PathFlags::SYMLINK_FOLLOW)))?)
    }

    fn stream(&self, fd: &Fd, purpose: DescriptorFlags, offset: Option<u64>) -> FsResult<Box<FileStream>> {
        Ok(Box::new(FileStream {
            files: self.files.clone(),
            handle: self.file(fd, purpose)?.clone(),
            offset,
        }))
    }

    fn stat_of(&self, handle: &Handle) -> FsResult<DescriptorStat> {
        Ok(descriptor_stat(self.files.with(|view| Ok(view.stat(handle)))?))
    }

    fn hash_of(&self, handle: &Handle) -> FsResult<MetadataHashValue> {
        Ok(MetadataHashValue { lower: self.files.with(|view| Ok(view.serial(handle)))?, upper: 0 })
    }
}

impl preopens::Host for Host {
    fn get_directories(&mut self) -> wasmtime::Result<Vec<(Fd, String)>> {
        let preopens = self.files.preopens();
        let flags = DescriptorFlags::READ | DescriptorFlags::MUTATE_DIRECTORY;
        let open = |(handle, path)| {
            Ok((retype(&self.table.push(Descriptor { handle, kind: Kind::Folder, flags })?), path))
        };
        preopens.into_iter().map(open).collect()
    }
}

impl types::Host for Host {
    fn convert_error_code(&mut self, error: FsError) -> wasmtime::Result<types::ErrorCode> {
        Ok(error.downcast()?.into())
    }

    fn filesystem_error_code(
        &mut self,
        error: Resource<wasmtime::Error>,
    ) -> wasmtime::Result<Option<types::ErrorCode>> {
        Ok(self.table.get(&error)?.downcast_ref::<ErrorCode>().map(|code| (*code).into()))
    }
}

impl types::HostDescriptor for Host {
    fn open_at(
        &mut self,
        fd: Fd,
        path_flags: PathFlags,
        path: String,
        how: OpenFlags,
        mut flags: DescriptorFlags,
    ) -> FsResult<Fd> {
        let open = Open {
            follow: path_flags.contains(PathFlags::SYMLINK_FOLLOW),
            write: flags.contains(DescriptorFlags::WRITE),
            read: flags.contains(DescriptorFlags::READ),
            create: how.contains(OpenFlags::CREATE),
            exclusive: how.contains(OpenFlags::EXCLUSIVE),
            truncate: how.contains(OpenFlags::TRUNCATE),
            folder: how.contains(OpenFlags::DIRECTORY),
        };
        let base = self.handle(&fd)?;
        let (kind, handle) = self
            .files
            .with(|view| view.open(base, &path, open).map(|handle| (view.stat(&handle).kind, handle)))?;
        if !open.write {
            flags |= DescriptorFlags::READ;
        }
        Ok(retype(&self.table.push(Descriptor { handle, kind, flags })?))
    }

    fn drop(&mut self, fd: Fd) -> wasmtime::Result<()> {
        self.table.delete::<Descriptor>(retype(&fd))?;
        Ok(())
    }

    fn read_via_stream(&mut self, fd: Fd, offset: u64) -> FsResult<Resource<DynInputStream>> {
        Ok(self.table.push(self.stream(&fd, DescriptorFlags::READ, Some(offset))? as DynInputStream)?)
    }

    fn write_via_stream(&mut self, fd: Fd, offset: u64) -> FsResult<Resource<DynOutputStream>> {
        Ok(self.table.push(self.stream(&fd, DescriptorFlags::WRITE, Some(offset))? as DynOutputStream)?)
    }

    fn append_via_stream(&mut self, fd: Fd) -> FsResult<Resource<DynOutputStream>> {
        Ok(self.table.push(self.stream(&fd, DescriptorFlags::WRITE, None)? as DynOutputStream)?)
    }

    fn read(&mut self, fd: Fd, length: u64, offset: u64) -> FsResult<(Vec<u8>, bool)> {
        let file = self.file(&fd, DescriptorFlags::READ)?;
        let bytes = self.files.with(|view| view.read(file, offset, length.min(CHUNK as u64) as usize))?;
        let at_end = bytes.is_empty() && length > 0;
        Ok((bytes, at_end))
    }

    fn write(&mut self, fd: Fd, bytes: Vec<u8>, offset: u64) -> FsResult<u64> {
        let file = self.file(&fd, DescriptorFlags::WRITE)?;
        self.files.with(|view| view.write(file, Some(offset), &bytes))?;
        Ok(bytes.len() as u64)
    }

    fn set_size(&mut self, fd: Fd, size: u64) -> FsResult<()> {
        let file = self.file(&fd, DescriptorFlags::WRITE)?;
        Ok(self.files.with(|view| view.set_size(file, size))?)
    }

    fn advise(&mut self, fd: Fd, _: u64, _: u64, _: Advice) -> FsResult<()> {
        self.file(&fd, DescriptorFlags::empty()).map(drop)
    }

    /// The commit makes everything durable.
    fn sync(&mut self, fd: Fd) -> FsResult<()> {
        self.descriptor(&fd).map(drop)
    }

    fn sync_data(&mut self, fd: Fd) -> FsResult<()> {
        self.sync(fd)
    }

    fn get_flags(&mut self, fd: Fd) -> FsResult<DescriptorFlags> {
        Ok(self.descriptor(&fd)?.flags)
    }

    fn get_type(&mut self, fd: Fd) -> FsResult<DescriptorType> {
        Ok(descriptor_type(self.descriptor(&fd)?.kind))
    }

    fn stat(&mut self, fd: Fd) -> FsResult<DescriptorStat> {
        self.stat_of(self.handle(&fd)?)
    }

    fn stat_at(&mut self, fd: Fd, flags: PathFlags, path: String) -> FsResult<DescriptorStat> {
        self.stat_of(&self.locate(&fd, flags, &path)?)
    }

    fn metadata_hash(&mut self, fd: Fd) -> FsResult<MetadataHashValue> {
        self.hash_of(self.handle(&fd)?)
    }

    fn metadata_hash_at(&mut self, fd: Fd, flags: PathFlags, path: String) -> FsResult<MetadataHashValue> {
        self.hash_of(&self.locate(&fd, flags, &path)?)
    }

    fn is_same_object(&mut self, one: Fd, other: Fd) -> wasmtime::Result<bool> {
        Ok(self.metadata_hash(one)?.lower == self.metadata_hash(other)?.lower)
    }

    fn set_times(&mut self, fd: Fd, atime: NewTimestamp, mtime: NewTimestamp) -> FsResult<()> {
        let handle = self.handle(&fd)?;
        Ok(self.files.with(|view| view.set_times(handle, time(atime), time(mtime)))?)
    }

    fn set_times_at(
        &mut self,
        fd: Fd,
        flags: PathFlags,
        path: String,
        atime: NewTimestamp,
        mtime: NewTimestamp,
    ) -> FsResult<()> {
        let handle = self.locate(&fd, flags, &path)?;
        Ok(self.files.with(|view| view.set_times(&handle, time(atime), time(mtime)))?)
    }

    fn read_directory(&mut self, fd: Fd) -> FsResult<Resource<DirectoryEntryStream>> {
        let folder = self.handle(&fd)?;
        let entries = self.files.with(|view| view.list(folder))?;
        Ok(retype(&self.table.push(Listing(entries.into_iter()))?))
    }

    fn readlink_at(&mut self, fd: Fd, path: String) -> FsResult<String> {
        let link = self.locate(&fd, PathFlags::empty(), &path)?;
        Ok(self.files.with(|view| view.read_link(&link))?)
    }

    fn create_directory_at(&mut self, fd: Fd, path: String) -> FsResult<()> {
        let base = self.handle(&fd)?;
        Ok(self.files.with(|view| view.create_folder(base, &path))?)
    }

    fn symlink_at(&mut self, fd: Fd, target: String, path: String) -> FsResult<()> {
        let base = self.handle(&fd)?;
        Ok(self.files.with(|view| view.symlink(base, &path, &target))?)
    }

    fn link_at(
        &mut self,
        from_fd: Fd,
        flags: PathFlags,
        from: String,
        to_fd: Fd,
        to: String,
    ) -> FsResult<()> {
        if flags.contains(PathFlags::SYMLINK_FOLLOW) {
            return Err(ErrorCode::Invalid.into());
        }
        let (from_base, to_base) = (self.handle(&from_fd)?, self.handle(&to_fd)?);
        Ok(self.files.with(|view| view.hard_link(from_base, &from, to_base, &to))?)
    }

    fn rename_at(&mut self, from_fd: Fd, from: String, to_fd: Fd, to: String) -> FsResult<()> {
        let (from_base, to_base) = (self.handle(&from_fd)?, self.handle(&to_fd)?);
        Ok(self.files.with(|view| view.rename(from_base, &from, to_base, &to))?)
    }

    fn unlink_file_at(&mut self, fd: Fd, path: String) -> FsResult<()> {
        let base = self.handle(&fd)?;
        Ok(self.files.with(|view| view.remove_file(base, &path))?)
    }

    fn remove_directory_at(&mut self, fd: Fd, path: String) -> FsResult<()> {
        let base = self.handle(&fd)?;
        Ok(self.files.with(|view| view.remove_folder(base, &path))?)
    }
}

impl types::HostDirectoryEntryStream for Host {
    fn read_directory_entry(
        &mut self,
        stream: Resource<DirectoryEntryStream>,
    ) -> FsResult<Option<DirectoryEntry>> {
        let next = self.table.get_mut::<Listing>(&retype(&stream))?.0.next();
        Ok(next.map(|(name, kind)| DirectoryEntry { name, type_: descriptor_type(kind) }))
    }

    fn drop(&mut self, stream: Resource<DirectoryEntryStream>) -> wasmtime::Result<()> {
        self.table.delete::<Listing>(retype(&stream))?;
        Ok(())
    }
}
