//! The bytes of staged files: read through to the disk, copied on write, spilled when large.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use super::{EntryId, Stage};
use crate::{Content, FsError};

/// A file larger than this goes to the scratch folder.
const SMALL_FILE: u64 = 256 << 10;
/// So does any file, once the stage has put this much in memory.
const IN_MEMORY: u64 = 32 << 20;
const OPEN_FILES: usize = 64;

/// A limit on what one call may stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StageLimit {
    #[error("too many staged bytes")]
    Bytes,
    #[error("too many new entries")]
    Entries,
    #[error("no room in Belay's home")]
    Room,
}

/// Only the scratch folder is written to, and a guest would take its want of room for that of the user's folder.
fn of_scratch(error: io::Error) -> FsError {
    match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded | io::ErrorKind::ReadOnlyFilesystem => {
            StageLimit::Room.into()
        }
        _ => error.into(),
    }
}

impl StageLimit {
    /// Entries cost memory however empty they are.
    pub const MAX_ENTRIES: u64 = 1_000_000;
}

#[derive(Clone, Default)]
pub(super) struct Budget {
    pub bytes_left: u64,
    pub entries_left: u64,
    in_memory: u64,
}

impl Stage {
    /// Starts a call that may stage `bytes` more.
    pub(crate) fn allow(&mut self, bytes: u64) {
        (self.budget.bytes_left, self.budget.entries_left) = (bytes, StageLimit::MAX_ENTRIES);
    }

    /// Takes back the charge for a file that no name and no program has any more, and frees its bytes.
    pub(crate) fn release(&mut self, id: EntryId) {
        let node = self.node(id);
        if node.stat.links == 0 && node.content.is_some() {
            let _ = self.resize(id, 0);
            self.set_content(id, Content::Memory(Arc::default()));
        }
    }

    pub(crate) fn bytes_left(&self) -> u64 {
        self.budget.bytes_left
    }

    pub(crate) fn charge_entry(&mut self) -> Result<(), StageLimit> {
        self.budget.entries_left = self.budget.entries_left.checked_sub(1).ok_or(StageLimit::Entries)?;
        Ok(())
    }

    /// The file that holds the entry's bytes, unless they are in memory.
    pub(crate) fn backing(&mut self, id: EntryId) -> io::Result<Option<Arc<File>>> {
        let index = self.entries[id.0].node;
        if let Some(file) = self.open_files.get(&index) {
            return Ok(Some(file.clone()));
        }
        let file = Arc::new(match (&self.nodes[index].content, &self.nodes[index].seen) {
            (Some(Content::Memory(_)), _) => return Ok(None),
            (Some(Content::Spilled(path)), _) => File::options().read(true).write(true).open(&**path)?,
            (Some(Content::Disk(path)), _) | (None, Some((path, _))) => self.disk.open(path)?,
            // Only a replay stages stored content, and no guest sees its stage.
            _ => return Err(io::ErrorKind::Unsupported.into()),
        });
        if self.open_files.len() >= OPEN_FILES {
            self.open_files.clear();
        }
        self.open_files.insert(index, file.clone());
        Ok(Some(file))
    }

    /// Reads up to `length` bytes. None means the end of the file.
    pub(crate) fn read(&mut self, id: EntryId, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let length = self.stat(id).size.saturating_sub(offset).min(length as u64) as usize;
        if length == 0 {
            return Ok(Vec::new());
        }
        if let Some(Content::Memory(bytes)) = &self.node(id).content {
            return Ok(bytes[offset as usize..][..length].to_vec());
        }
        let mut buffer = Vec::with_capacity(length);
        if let Some(file) = self.backing(id)? {
            rustix::io::pread(&*file, rustix::buffer::spare_capacity(&mut buffer), offset)?;
        }
        buffer.truncate(length);
        Ok(buffer)
    }

    pub(crate) fn write(&mut self, id: EntryId, offset: u64, bytes: &[u8]) -> Result<(), FsError> {
        if bytes.is_empty() {
            return Ok(());
        }
        let end = offset.checked_add(bytes.len() as u64).ok_or(StageLimit::Bytes)?;
        self.resize(id, end.max(self.stat(id).size))?;
        if let Some(Content::Memory(memory)) = &mut self.node_mut(id).content {
            Arc::make_mut(memory)[offset as usize..end as usize].copy_from_slice(bytes);
        } else if let Some(file) = self.backing(id)? {
            file.write_all_at(bytes, offset).map_err(of_scratch)?;
        }
        Ok(())
    }

    /// Sets the file's size, and leaves its bytes where this stage alone can write to them.
    pub(crate) fn resize(&mut self, id: EntryId, size: u64) -> Result<(), FsError> {
        self.log_node(id);
        let old_size = self.stat(id).size;
        let (staged, in_memory, own_file) = match &self.node(id).content {
            Some(Content::Memory(_)) => (old_size, old_size, false),
            Some(Content::Spilled(path)) => (old_size, 0, Arc::strong_count(path) == 1),
            _ => (0, 0, false),
        };
        let bytes_left =
            self.budget.bytes_left.saturating_add(staged).checked_sub(size).ok_or(StageLimit::Bytes)?;
        let others_in_memory = self.budget.in_memory.saturating_sub(in_memory);
        let kept = size.min(old_size);

        if own_file {
            if let Some(file) = self.backing(id)?.filter(|_| size != old_size) {
                file.set_len(size).map_err(of_scratch)?;
            }
        } else if size <= SMALL_FILE && others_in_memory + size <= IN_MEMORY {
            if !matches!(self.node(id).content, Some(Content::Memory(_))) {
                let mut bytes = Vec::new();
                self.copy_start(id, kept, &mut bytes)?;
                self.set_content(id, Content::Memory(Arc::new(bytes)));
            }
            if let Some(Content::Memory(bytes)) = &mut self.node_mut(id).content {
                let bytes = Arc::make_mut(bytes);
                bytes.resize(size as usize, 0);
                if size < old_size {
                    bytes.shrink_to_fit();
                }
            }
            self.budget.in_memory = others_in_memory + size;
        } else {
            let mut spilled = self.scratch.file().map_err(of_scratch)?;
            self.copy_start(id, kept, spilled.as_file_mut()).map_err(of_scratch)?;
            spilled.as_file().set_len(size).map_err(of_scratch)?;
            self.set_content(id, Content::Spilled(Arc::new(spilled.into_temp_path())));
            self.budget.in_memory = others_in_memory;
        }

        self.budget.bytes_left = bytes_left;
        let stat = &mut self.node_mut(id).stat;
        stat.size = size;
        // As in the kernel: new code does not inherit the right to run as someone else.
        stat.mode &= !0o6000;
        self.touch(id);
        Ok(())
    }

    fn copy_start(&mut self, id: EntryId, length: u64, out: &mut impl io::Write) -> io::Result<()> {
        if let Some(Content::Memory(bytes)) = &self.node(id).content {
            return out.write_all(&bytes[..length as usize]);
        }
        if let Some(file) = if length > 0 { self.backing(id)? } else { None } {
            (&*file).rewind()?;
            io::copy(&mut (&*file).take(length), out)?;
        }
        Ok(())
    }

    pub(super) fn set_content(&mut self, id: EntryId, content: Content) {
        self.open_files.remove(&self.entries[id.0].node);
        self.node_mut(id).content = Some(content);
    }
}
