//! Where a server's drives are attached, and what its guest calls them.

use remuda_core::driver::{Device, Part, Resource};
use serde::Deserialize;
use serde_json::{Value, json};

use super::api::Reference;

const VIRTIO: &str = "virtio";
/// How many drives one virtio controller takes.
const UNITS: u32 = 6;

/// An entry of a server's `drives`.
#[derive(Deserialize)]
pub struct Attachment {
    drive: Option<Reference>,
    device: Option<String>,
    dev_channel: Option<String>,
}

impl Attachment {
    pub fn drive(&self) -> Option<&str> {
        Some(&self.drive.as_ref()?.uuid)
    }

    /// Its `CONTROLLER:UNIT` as one number, if it is a virtio drive.
    fn channel(&self) -> Option<u32> {
        self.device.as_ref().filter(|device| *device == VIRTIO)?;
        let (controller, unit) = self.dev_channel.as_ref()?.split_once(':')?;
        let number = |text: &str| text.parse::<u16>().ok().map(u32::from);
        Some(number(controller)? * UNITS + number(unit)?)
    }
}

/// The entry that attaches a drive. The server boots from channel 0.
pub fn entry(channel: u32, drive: &str) -> Value {
    json!({
        "drive": drive,
        "device": VIRTIO,
        "dev_channel": format!("{}:{}", channel / UNITS, channel % UNITS),
        "boot_order": (channel == 0).then_some(1),
    })
}

/// The channel after all that are taken, so that no drive changes its name in the guest.
pub fn next_channel(attachments: &[Attachment]) -> u32 {
    attachments.iter().filter_map(Attachment::channel).max().unwrap_or(0) + 1
}

/// The guest names its drives in the order of their channels.
pub fn device(rank: usize) -> Option<Device> {
    ('a'..='z').nth(rank).map(|letter| Device::Paths(vec![format!("/dev/vd{letter}")]))
}

/// The id and the device of each virtio drive.
pub fn devices(attachments: &[Attachment]) -> Vec<(&str, Device)> {
    let mut drives: Vec<_> =
        attachments.iter().filter_map(|it| Some((it.channel()?, it.drive()?))).collect();
    drives.sort_unstable();
    drives.into_iter().map(|(_, drive)| drive).zip((0..).map_while(device)).collect()
}

/// The name of a drive's part, if it is one of a pool's `volumes`.
pub fn part_of_volume(drive: &Resource) -> Option<&str> {
    drive.mark.as_ref()?.part.as_deref().filter(|part| Part::volume_in(part).is_some())
}
