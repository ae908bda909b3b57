//! A stage is a local folder: the user's if it is external, and one in the store if it is internal.

use std::fmt::Display;
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use chrono::DateTime;
use freshet_base::{Code, Error, Result, Timestamp};
use md5::{Digest, Md5};
use regex::Regex;
use url::Url;

use crate::Fence;
use crate::compression::read_up_to;
use crate::new_file::is_partial;
use crate::options::invalid;

#[derive(Clone, Debug)]
pub struct StageFolder {
    root: PathBuf,
    /// What an internal stage shows before the names of its files.
    label: Option<String>,
    fence: Option<Arc<Fence>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StagedFile {
    pub(crate) path: PathBuf,
    /// Its path within the stage.
    pub name: String,
    /// As results and errors show it.
    pub url: String,
    pub size: u64,
    /// Since 1970.
    modified: Duration,
}

impl StageFolder {
    /// The folder appears with its first file.
    pub fn internal(root: PathBuf, label: String) -> Self {
        Self { root, label: Some(label), fence: None }
    }

    pub fn is_internal(&self) -> bool {
        self.label.is_some()
    }

    /// The folder need not exist yet.
    pub fn parse(url: &str) -> Result<Self> {
        let invalid = || {
            let message = format!("invalid URL '{url}'. Write file:// and then an absolute path.");
            Error::compilation(Code::INVALID_VALUE, message)
        };
        // In a stage's URL these are characters of the path, as they are in Snowflake's.
        let parsed =
            Url::parse(&url.replace('#', "%23").replace('?', "%3F")).map_err(|_| invalid())?;
        if parsed.scheme() != "file" {
            return Err(Error::unsupported(format!("stages on {}://", parsed.scheme())));
        }
        parsed
            .to_file_path()
            .map(|root| Self { root, label: None, fence: None })
            .map_err(|()| invalid())
    }

    /// Fails, now or when a file is reached, for any path that leads outside `fence`.
    pub fn within(self, fence: Option<Arc<Fence>>) -> Result<Self> {
        let fenced = Self { fence, ..self };
        fenced.inside("").map(|_| fenced)
    }

    fn check(&self, path: &Path) -> Result<()> {
        self.fence.iter().try_for_each(|fence| fence.check(path))
    }

    /// The files that `FILES = (...)` names, under `prefix`. Each must exist.
    pub fn named(&self, prefix: &str, names: &[String]) -> Result<Vec<StagedFile>> {
        let folder = self.inside(prefix)?;
        let files = names.iter().map(|name| self.file(folder.join(relative(name)?)));
        let mut files = files.collect::<Result<Vec<_>>>()?;
        files.sort();
        files.dedup();
        Ok(files)
    }

    /// Every file whose path within the stage starts with `prefix`, in order.
    fn list(&self, prefix: &str) -> Result<Vec<StagedFile>> {
        if self.root.is_file() && prefix.is_empty() {
            return Ok(vec![self.file(self.root.clone())?]);
        }
        let (parent, start) = prefix.rsplit_once('/').unwrap_or(("", prefix));
        let (mut folders, mut files) = (vec![(self.inside(parent)?, start)], Vec::new());
        // A path that no file has selects nothing, but an external stage's own folder must exist.
        if self.is_internal() || self.root.is_dir() {
            folders.retain(|(folder, _)| folder.is_dir());
        }
        while let Some((folder, start)) = folders.pop() {
            for entry in
                fs::read_dir(&folder).map_err(|error| Error::no_such_file(&folder, error))?
            {
                let entry = entry?;
                if !entry.file_name().to_string_lossy().starts_with(start)
                    || is_partial(&entry.path())
                {
                    continue;
                }
                // Links to folders are not followed: they can make a cycle.
                if entry.file_type()?.is_dir() {
                    folders.push((entry.path(), ""));
                } else if entry.path().is_file() && self.check(&entry.path()).is_ok() {
                    files.push(self.file(entry.path())?);
                }
            }
        }
        files.sort();
        Ok(files)
    }

    /// As [`Self::list`], but only those whose whole path matches `pattern`, with or without a
    /// slash in front.
    pub fn matching(&self, prefix: &str, pattern: Option<&str>) -> Result<Vec<StagedFile>> {
        let mut files = self.list(prefix)?;
        if let Some(pattern) = pattern {
            let whole = Regex::new(&format!("^(?:{pattern})$")).map_err(|_| {
                invalid("PATTERN", pattern, "a regular expression, such as '.*[.]csv'")
            })?;
            files.retain(|it| whole.is_match(&it.name) || whole.is_match(&format!("/{}", it.name)));
        }
        Ok(files)
    }

    pub(crate) fn inside(&self, path: &str) -> Result<PathBuf> {
        let path = self.root.join(relative(path)?);
        self.check(&path).map(|()| path)
    }

    fn file(&self, path: PathBuf) -> Result<StagedFile> {
        self.check(&path)?;
        let file = StagedFile::local(&path)?;
        let within = path.strip_prefix(&self.root).ok().filter(|it| !it.as_os_str().is_empty());
        let name = within.map_or(file.name, |within| within.to_string_lossy().into_owned());
        let url = match &self.label {
            Some(label) => format!("{label}{name}"),
            None => format!("file://{}", path.display()),
        };
        Ok(StagedFile { name, url, ..file })
    }
}

fn relative(path: &str) -> Result<PathBuf> {
    let step = |component| match component {
        Component::Normal(name) => Some(Ok(name)),
        Component::CurDir | Component::RootDir => None,
        Component::ParentDir | Component::Prefix(_) => {
            let message = format!("The path '{path}' leaves the stage.");
            Some(Err(Error::compilation(Code::INVALID_VALUE, message)))
        }
    };
    Path::new(path).components().filter_map(step).collect()
}

impl StagedFile {
    /// A file that is in no stage.
    pub fn local(path: &Path) -> Result<Self> {
        let metadata = fs::metadata(path).map_err(|error| Error::no_such_file(path, error))?;
        let name = path.file_name().filter(|_| metadata.is_file());
        let name = name.ok_or_else(|| Error::no_such_file(path, "it is not a regular file"))?;
        Ok(Self {
            path: path.to_owned(),
            name: name.to_string_lossy().into_owned(),
            url: path.display().to_string(),
            size: metadata.len(),
            modified: metadata.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default(),
        })
    }

    /// Differs when its contents do.
    pub fn stamp(&self) -> String {
        format!("{} {}", self.size, self.modified.as_nanos())
    }

    pub fn modified_at(&self) -> Timestamp {
        Timestamp::default() + self.modified
    }

    /// Whether it is still there as it was when it was listed.
    pub fn is_unchanged(&self) -> bool {
        Self::local(&self.path).is_ok_and(|now| now.stamp() == self.stamp())
    }

    pub fn last_modified(&self) -> String {
        let time = DateTime::from_timestamp(self.modified.as_secs() as i64, 0).unwrap_or_default();
        time.format("%a, %-d %b %Y %H:%M:%S GMT").to_string()
    }

    pub fn md5(&self) -> Result<String> {
        let (mut file, mut digest) = (fs::File::open(&self.path)?, Md5::new());
        loop {
            match read_up_to(&mut file, 1 << 20)? {
                bytes if bytes.is_empty() => return Ok(hex::encode(digest.finalize())),
                bytes => digest.update(&bytes),
            }
        }
    }

    pub fn open(&self) -> Result<fs::File> {
        fs::File::open(&self.path).map_err(|error| self.unreadable(error))
    }

    pub fn remove(&self) -> Result<()> {
        Ok(fs::remove_file(&self.path)?)
    }

    pub(crate) fn unreadable(&self, why: impl Display) -> Error {
        Error::new(Code::BAD_FILE, format!("Cannot load '{}': {why}.", self.url))
    }
}
