//! From the names of stages and file formats to folders and options.

use std::sync::Arc;

use freshet_base::{ObjectId, ObjectKind, Result};
use freshet_catalog::{Definition, FileDefinition, Object, Resolver, Stage};
use freshet_load::{FileFormat, StageFolder, StagedFile};
use freshet_syntax::{FormatOptions, FormatSpec, StageLocation, StageName};

use crate::environment::View;

/// A path in a stage.
pub struct Location {
    pub folder: StageFolder,
    pub path: String,
    format: FormatSpec,
}

impl Location {
    pub fn resolve(view: &View, location: &StageLocation) -> Result<Self> {
        let internal = |owner: ObjectId, label| {
            StageFolder::internal(view.store.stage_folder().join(owner.0.to_string()), label)
        };
        let unnamed = |owner| (internal(owner, String::new()), FormatSpec::default());
        let (folder, format) = match &location.stage {
            StageName::User => unnamed(view.resolver.principal.account),
            StageName::Table(name) => unnamed(view.resolver.resolve(ObjectKind::Table, name)?.id),
            StageName::Named(name) => {
                let object = view.resolver.resolve(ObjectKind::Stage, name)?;
                let stage = as_stage(&object)?;
                let folder = match &stage.url {
                    Some(url) => StageFolder::parse(url)?,
                    None => internal(object.id, object.name.as_str().to_lowercase() + "/"),
                };
                (folder, format_of(stage))
            }
        };
        Ok(Self { folder, path: location.path.clone(), format })
    }

    /// The `given` format, or else the stage's own.
    pub fn format(&self, view: &View, given: Option<&FormatSpec>) -> Result<Arc<FileFormat>> {
        let options = format_options(&view.resolver, given.unwrap_or(&self.format))?;
        FileFormat::new(&options).map(Arc::new)
    }

    /// As in Snowflake, FILES leaves PATTERN without effect.
    pub fn files(
        &self,
        names: Option<&[String]>,
        pattern: Option<&str>,
    ) -> Result<Vec<StagedFile>> {
        match names {
            Some(names) => self.folder.named(&self.path, names),
            None => self.folder.matching(&self.path, pattern),
        }
    }
}

pub fn as_stage(object: &Object) -> Result<&Stage> {
    match &object.definition {
        Definition::Files(FileDefinition::Stage(stage)) => Ok(stage),
        _ => Err(object.is_not(ObjectKind::Stage)),
    }
}

pub fn format_of(stage: &Stage) -> FormatSpec {
    let name = stage.format_name.as_ref().map(Into::into);
    FormatSpec { name, options: stage.format_options.clone() }
}

pub fn format_options(resolver: &Resolver, format: &FormatSpec) -> Result<FormatOptions> {
    let Some(name) = &format.name else { return Ok(format.options.clone()) };
    let object = resolver.resolve(ObjectKind::FileFormat, name)?;
    let Definition::Files(FileDefinition::FileFormat(named)) = &object.definition else {
        return Err(object.is_not(ObjectKind::FileFormat));
    };
    Ok(named.clone().into_iter().chain(format.options.clone()).collect())
}
