//! The user's files that a guest boots from. They are only ever read.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use remuda_core::driver::CloudError;
use remuda_driver_kit::errors::invalid;
use serde::{Deserialize, Serialize};

pub const GIB: u64 = 1 << 30;
/// The default size of a root disk. Cloud images have almost no free space, and room in an overlay
/// costs nothing until it is used.
const DEFAULT_ROOT: u64 = 20 * GIB;

const QCOW2: &[u8] = b"QFI\xfb";
/// Where a qcow2 header has the size of its disk.
const QCOW2_SIZE_AT: usize = 24;
/// Downloads that would pass for a raw image, and never boot.
const WRAPPERS: [(&[u8], &str); 7] = [
    (b"\xfd7zXZ", "is compressed with xz: unpack it"),
    (b"\x1f\x8b", "is compressed with gzip: unpack it"),
    (b"\x28\xb5\x2f\xfd", "is compressed with zstd: unpack it"),
    (b"BZh", "is compressed with bzip2: unpack it"),
    (b"PK\x03\x04", "is a zip archive: unpack it"),
    (b"KDMV", "is a VMDK image: turn it into qcow2 with `qemu-img convert`"),
    (b"vhdxfile", "is a VHDX image: turn it into qcow2 with `qemu-img convert`"),
];

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    pub disk: PathBuf,
    pub root_gib: Option<u32>,
    pub kernel: Option<PathBuf>,
    pub initrd: Option<PathBuf>,
    pub firmware: Option<PathBuf>,
}

/// What `qemu-img` needs to make a guest's own disk on top of the image.
#[derive(Debug, PartialEq, Eq)]
pub struct Overlay {
    pub backing_format: &'static str,
    pub bytes: u64,
}

impl Image {
    /// The overlay for this image. It also checks that every file is there and usable.
    pub fn overlay(&self) -> Result<Overlay, CloudError> {
        for (key, path) in
            [("kernel", &self.kernel), ("initrd", &self.initrd), ("firmware", &self.firmware)]
        {
            path.as_deref().map(|path| peek(key, path)).transpose()?;
        }
        let (head, length) = peek("image", &self.disk)?;
        let unusable = |why: &str| invalid(format!("the image {} {why}", self.disk.display()));
        if let Some((_, why)) = WRAPPERS.iter().find(|(magic, _)| head.starts_with(magic)) {
            return Err(unusable(why));
        }
        let (backing_format, size) = if head.starts_with(QCOW2) {
            let size = head.get(QCOW2_SIZE_AT..).and_then(<[u8]>::first_chunk);
            ("qcow2", u64::from_be_bytes(*size.ok_or_else(|| unusable("is cut short"))?))
        } else {
            ("raw", length)
        };
        let bytes = self.root_gib.map_or(size.max(DEFAULT_ROOT), |gib| u64::from(gib) * GIB);
        if bytes < size {
            let least = size.div_ceil(GIB);
            return Err(unusable(&format!(
                "does not fit in `root_disk`: make that {least}GB or more"
            )));
        }
        Ok(Overlay { backing_format, bytes })
    }
}

/// A file's first bytes, and its length.
fn peek(key: &str, path: &Path) -> Result<(Vec<u8>, u64), CloudError> {
    let read = || {
        // Opening a pipe would wait for ever.
        let file = path.metadata()?;
        if !file.is_file() || file.len() == 0 {
            return Err(io::Error::other("it is empty, or not a file"));
        }
        let mut head = Vec::new();
        File::open(path)?.take(32).read_to_end(&mut head)?;
        Ok((head, file.len()))
    };
    read().map_err(|error| {
        invalid(format!("cannot read {}: {error}; correct the placement's `{key}`", path.display()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn overlay(contents: &[u8], root_gib: Option<u32>) -> Result<Overlay, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, contents).unwrap();
        let disk = file.path().to_owned();
        let image = Image { disk, root_gib, kernel: None, initrd: None, firmware: None };
        image.overlay().map_err(|error| error.message)
    }

    fn qcow2(bytes: u64) -> Vec<u8> {
        [QCOW2, &[0; 20], &bytes.to_be_bytes()].concat()
    }

    #[test]
    fn an_overlay_is_never_smaller_than_its_image() {
        let of = |backing_format, gib| Ok(Overlay { backing_format, bytes: gib * GIB });
        assert_eq!(overlay(&[0; 512], None), of("raw", 20));
        assert_eq!(overlay(&qcow2(30 * GIB), None), of("qcow2", 30));
        assert_eq!(overlay(&qcow2(3 * GIB), Some(3)), of("qcow2", 3));
        let refusal = overlay(&qcow2(3 * GIB + 1), Some(3)).unwrap_err();
        assert!(refusal.ends_with("make that 4GB or more"), "{refusal}");
    }

    #[test]
    fn a_download_that_cannot_boot_is_refused() {
        for (contents, why) in
            [(&b"\xfd7zXZ\0"[..], "unpack it"), (QCOW2, "cut short"), (b"", "it is empty")]
        {
            assert!(overlay(contents, None).unwrap_err().contains(why), "{why}");
        }
    }
}
