//! A drive's rules for names: which spellings it takes for one.
//!
//! Those rules differ by drive, and on ext4 by folder, so the drive is asked and no table of drives is kept.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use unicode_normalization::UnicodeNormalization;

use crate::Kind;
use crate::disk::Disk;

/// Equal for two names that some drive takes for one: by case, by Unicode form, or as FAT drops a last dot.
pub(crate) fn likeness(name: &OsStr) -> u64 {
    let mut hasher = DefaultHasher::new();
    let bytes = name.as_bytes();
    let bytes = &bytes[..bytes.iter().rposition(|byte| !b". ".contains(byte)).map_or(0, |last| last + 1)];
    match str::from_utf8(bytes) {
        Ok(text) if !text.is_ascii() => {
            let folded = text.nfd().flat_map(char::to_uppercase).flat_map(char::to_lowercase);
            hasher.write(folded.nfd().collect::<String>().as_bytes());
        }
        _ => hasher.write(&bytes.to_ascii_lowercase()),
    }
    hasher.finish()
}

/// The name with each ASCII letter in its other case, if it has any.
fn in_other_case(name: &OsStr) -> Option<OsString> {
    let swap = |byte: &u8| if byte.is_ascii_alphabetic() { byte ^ 0x20 } else { *byte };
    let other = OsString::from_vec(name.as_bytes().iter().map(swap).collect());
    (other != name).then_some(other)
}

/// Those of its composed and decomposed forms that differ from it.
fn other_forms(name: &OsStr) -> Vec<String> {
    let Some(text) = name.to_str().filter(|text| !text.is_ascii()) else { return Vec::new() };
    [text.nfc().collect(), text.nfd().collect()].into_iter().filter(|form: &String| form != text).collect()
}

/// Whether no drive would take it for another name. FAT's short names have a tilde.
fn has_one_spelling(name: &OsStr) -> bool {
    let bytes = name.as_bytes();
    bytes.iter().all(|byte| byte.is_ascii() && !byte.is_ascii_alphabetic() && *byte != b'~')
        && !bytes.ends_with(b".")
        && !bytes.ends_with(b" ")
}

/// What is known so far of the names in one folder on the disk.
#[derive(Clone, Default)]
pub(crate) struct Names {
    tells_case_apart: Option<bool>,
    tells_forms_apart: Option<bool>,
    /// By [`likeness`]. Read only once a name may have been spelled otherwise.
    listing: Option<Arc<HashMap<u64, Vec<OsString>>>>,
}

impl Names {
    fn read_listing(&mut self, disk: &mut Disk, folder: &Path) -> io::Result<()> {
        let mut listing = HashMap::<_, Vec<_>>::new();
        for listed in disk.list(folder)? {
            listing.entry(likeness(&listed.name)).or_default().push(listed.name);
        }
        self.listing = Some(Arc::new(listing));
        Ok(())
    }

    /// The listed name that `name` comes closest to.
    pub fn listed_as(&self, name: &OsStr) -> Option<&OsStr> {
        let alike = self.listing.as_ref()?.get(&likeness(name))?;
        let in_lower_case = |name: &OsStr| name.to_string_lossy().to_lowercase();
        let found = alike.iter().find(|listed| *listed == name);
        let found =
            found.or_else(|| alike.iter().find(|listed| in_lower_case(listed) == in_lower_case(name)));
        found.or(alike.first()).map(OsString::as_os_str)
    }

    /// Learns whether case matters here from `name`, which the drive has.
    fn learn_case(&mut self, disk: &mut Disk, folder: &Path, name: &OsStr) -> io::Result<()> {
        let Some(other) = in_other_case(name).filter(|_| self.tells_case_apart.is_none()) else {
            return Ok(());
        };
        let is_apart = disk.stat(&folder.join(&other))?.is_none() || {
            self.read_listing(disk, folder)?;
            [name, &other].into_iter().all(|name| self.listed_as(name) == Some(name))
        };
        self.tells_case_apart = Some(is_apart);
        Ok(())
    }

    /// How the drive spells the entry that it finds under `name`. `None` if it lists no such entry.
    pub fn spelling<'a>(
        &mut self,
        disk: &mut Disk,
        folder: &Path,
        name: &'a OsStr,
    ) -> io::Result<Option<Cow<'a, OsStr>>> {
        match self.look_up(disk, folder, name) {
            // A folder may let one pass and not list, as those above a grant often do.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(Some(name.into())),
            result => result,
        }
    }

    fn look_up<'a>(
        &mut self,
        disk: &mut Disk,
        folder: &Path,
        name: &'a OsStr,
    ) -> io::Result<Option<Cow<'a, OsStr>>> {
        self.learn_case(disk, folder, name)?;
        let is_there = |form: &String| disk.stat(&folder.join(form)).is_ok_and(|stat| stat.is_some());
        let is_exact = match self.tells_case_apart {
            Some(true) => !other_forms(name).iter().any(is_there),
            _ => has_one_spelling(name),
        };
        if is_exact {
            return Ok(Some(name.into()));
        }
        if self.listed_as(name).is_none() {
            self.read_listing(disk, folder)?;
        }
        Ok(self.listed_as(name).map(|listed| listed.to_owned().into()))
    }

    /// Whether the drive would take two names of equal [`likeness`] for one, though it may have neither.
    pub fn are_one(
        &mut self,
        disk: &mut Disk,
        folder: &Path,
        one: &OsStr,
        other: &OsStr,
    ) -> io::Result<bool> {
        if self.tells_case_apart.is_none() {
            let listed = disk.list(folder)?;
            match listed.iter().find(|listed| in_other_case(&listed.name).is_some()) {
                Some(listed) => self.learn_case(disk, folder, &listed.name)?,
                None => self.tells_case_apart = case_around(disk, folder),
            }
        }
        let differ_in_form_only = other_forms(one).iter().any(|form| other == &**form)
            || other_forms(other).iter().any(|form| one == &**form);
        Ok(match self.tells_case_apart {
            _ if differ_in_form_only => {
                !*self.tells_forms_apart.get_or_insert_with(|| !are_one_on_trial(disk, folder, one, other))
            }
            Some(true) => false,
            Some(false) if one.eq_ignore_ascii_case(other) => true,
            _ => are_one_on_trial(disk, folder, one, other),
        })
    }
}

/// Whether case matters in the folders above this one, on the same drive.
fn case_around(disk: &mut Disk, folder: &Path) -> Option<bool> {
    let mount = disk.stat(folder).ok()??.mount;
    let named = folder.ancestors().find(|above| above.file_name().and_then(in_other_case).is_some())?;
    let above = named
        .parent()
        .filter(|above| disk.stat(above).is_ok_and(|stat| stat.is_some_and(|stat| stat.mount == mount)))?;
    let mut names = Names::default();
    names.learn_case(disk, above, named.file_name()?).ok()?;
    names.tells_case_apart
}

/// Makes an empty hidden file for a moment, where nothing on the drive can show the answer.
///
/// A failure counts as no. If that is wrong, the commit finds the name taken, and changes nothing.
fn are_one_on_trial(disk: &mut Disk, folder: &Path, one: &OsStr, other: &OsStr) -> bool {
    let prefix = format!(".belay-{:08x}-", fastrand::u32(..));
    let trial = |name: &OsStr| folder.join(OsStr::from_bytes(&[prefix.as_bytes(), name.as_bytes()].concat()));
    let Ok(Some(before)) = disk.stat(folder) else { return false };
    if disk.create_file(&trial(one), 0o600).is_err() {
        return false;
    }
    let are_one = disk.stat(&trial(other)).is_ok_and(|stat| stat.is_some());
    let _ = disk.remove(&trial(one), Kind::File);
    let _ = disk.set_times(folder, None, before.mtime);
    are_one
}

/// An absolute path with no links before its last name, as its drive spells it. What is not there stays as it is.
pub fn as_on_disk(path: &Path) -> PathBuf {
    let mut spelled = PathBuf::with_capacity(path.as_os_str().len());
    for name in path {
        // Most drives tell case apart, and one look shows that.
        let is_exact = name.is_ascii()
            && in_other_case(name)
                .map_or(has_one_spelling(name), |other| spelled.join(other).symlink_metadata().is_err());
        let listed = match is_exact || spelled.join(name).symlink_metadata().is_err() {
            true => None,
            false => Names::default().spelling(&mut Disk::default(), &spelled, name).ok().flatten(),
        };
        spelled.push(listed.as_deref().unwrap_or(name));
    }
    spelled
}
