//! A model's replies, kept and played again. A replay tests Belay, and says nothing new of the model.

use crate::{Model, ModelError, Reply, Request};

pub struct Recorder<'a, M> {
    pub model: &'a mut M,
    pub replies: Vec<Reply>,
}

impl<M: Model> Model for Recorder<'_, M> {
    fn name(&self) -> &str {
        self.model.name()
    }

    fn window(&self) -> Option<u64> {
        self.model.window()
    }

    fn take_warnings(&mut self) -> Vec<String> {
        self.model.take_warnings()
    }

    async fn reply(
        &mut self,
        request: &Request<'_>,
        on_text: &mut dyn FnMut(&str),
    ) -> Result<Reply, ModelError> {
        let reply = self.model.reply(request, on_text).await?;
        self.replies.push(Reply { carry: None, ..reply.clone() });
        Ok(reply)
    }
}

pub struct Replay {
    pub name: String,
    pub window: Option<u64>,
    pub replies: std::vec::IntoIter<Reply>,
}

impl Model for Replay {
    fn name(&self) -> &str {
        &self.name
    }

    fn window(&self) -> Option<u64> {
        self.window
    }

    fn take_warnings(&mut self) -> Vec<String> {
        Vec::new()
    }

    async fn reply(&mut self, _: &Request<'_>, _: &mut dyn FnMut(&str)) -> Result<Reply, ModelError> {
        self.replies
            .next()
            .ok_or_else(|| ModelError::new("the recording has no more replies", "record it again"))
    }
}
