//! Hands events to the program's listener on a thread of its own, so that a listener which blocks,
//! as on a full pipe, holds up no limit and no teardown.

use std::sync::{Arc, mpsc};

use remuda_core::{Clock, EventKind};
use remuda_engine::Observer;
use tokio::sync::oneshot;

use crate::Event;

#[derive(Clone)]
pub(crate) struct Listener(pub Arc<dyn Fn(&Event) + Send + Sync>);

/// The listener's thread, for one call.
pub(crate) struct Relay {
    events: Events,
    has_ended: oneshot::Receiver<()>,
}

#[derive(Clone)]
pub(crate) struct Events(mpsc::Sender<Event>);

impl Listener {
    pub fn relay(&self) -> Relay {
        let (listener, (sender, events)) = (Arc::clone(&self.0), mpsc::channel());
        let (is_running, has_ended) = oneshot::channel();
        std::thread::spawn(move || {
            events.into_iter().for_each(|event| listener(&event));
            drop(is_running);
        });
        Relay { events: Events(sender), has_ended }
    }
}

impl Relay {
    pub fn sender(&self) -> Events {
        self.events.clone()
    }

    /// Waits until the listener has had every event. No sender may be left.
    pub async fn finish(self) {
        drop(self.events);
        let _ = self.has_ended.await;
    }
}

impl Observer for Events {
    fn event(&mut self, event: &remuda_core::Event) {
        let _ = self.0.send(Event::of(event));
    }
}

impl remuda_control::Listener for Events {
    fn observer(&self, _: &str) -> Box<dyn Observer + '_> {
        Box::new(self.clone())
    }

    fn failed(&self, message: &str) {
        self.clone().event(&remuda_core::Event::new(
            Clock::system().now(),
            EventKind::Warning,
            message,
        ));
    }
}
