//! `belay plugin publish`.

use std::path::PathBuf;

use belay_runtime::{Belay, Failure, FailureKind, Plugin, Runtime};
use belay_supply::{Index, Reference};
use serde_json::json;

use super::install::Asker;
use super::trust::SignerArgs;
use super::{Outcome, project, update};
use crate::Exit;
use crate::show::{self, Printer};

#[derive(clap::Args)]
pub struct Args {
    /// A .wasm file, or a project
    file: PathBuf,
    /// Such as registry.example.org/team/name:1.0
    reference: String,
    /// Publish it even if an example fails, or the tag is taken
    #[arg(long)]
    force: bool,
    /// List it in this index, which is made if it is not there
    #[arg(long, value_name = "FILE")]
    index: Option<PathBuf>,
    #[command(flatten)]
    signer: SignerArgs,
    /// Allow HTTP without TLS
    #[arg(long)]
    plain_http: bool,
}

async fn check_examples(
    runtime: &Runtime,
    plugin: &std::sync::Arc<Plugin>,
    out: Printer,
) -> Result<(), Failure> {
    for example in &plugin.description.manifest.examples {
        if let Some(fault) = update::fault_of(runtime, plugin, example, out).await? {
            let message = format!("{} fails its own example of {}: {fault}", plugin.own_name(), example.tool);
            return Err(Failure::new(FailureKind::Tool, message)
                .hint("nothing was published; mend it, or add --force"));
        }
    }
    Ok(())
}

pub async fn publish(belay: &Belay, args: Args, Asker { asking, yes, out }: Asker<'_>) -> Outcome {
    let runtime = &*belay.runtime()?;
    let reference = Reference::parse(args.reference.trim_start_matches("oci://"))?;
    let signer = args.signer.read()?;
    let index = args.index.as_deref().map(Index::to_edit).transpose()?;
    if index.is_none() && !signer.is_empty() {
        return Err(Failure::usage(
            "a signer is named only for an index to list",
            "add --index FILE; cosign does the signing",
        ));
    }
    let plugin = runtime.read_plugin(&project::built(runtime, &args.file, yes, out)?, &asking).await?;
    if let Some(index) = &index {
        plugin.check_listable(index, args.force)?;
    }
    if !args.force {
        runtime.compile(&plugin, &asking).await?;
        check_examples(runtime, &plugin, out).await?;
    }
    let pushed = runtime.publish(&plugin, &reference, args.plain_http, args.force).await?.to_string();
    if let Some((index, file)) = index.zip(args.index) {
        plugin.list_in(index, &file, pushed.clone(), &signer)?;
        out.note(&format!("Listed it in {}.", show::path(&file)));
    }
    let key = if signer.identities.is_empty() { "--key cosign.key " } else { "" };
    out.note(&format!("Published. To sign it, run: cosign sign {key}{pushed}"));
    if !key.is_empty() {
        out.hint(
            "cosign writes to a public log, unless you add --use-signing-config=false --tlog-upload=false",
        );
    }
    out.line(&pushed);
    out.value(&json!({"status": "ok", "reference": pushed}));
    Ok(Exit::DONE)
}
