//! The choice, at each call, between ordinary stores and those that go past the caches.

use crate::error::Result;

/// A kernel, and perhaps its twin that streams, which needs an alignment that only the execution knows.
pub struct Twins<K> {
    plain: K,
    /// With the bits that must be clear in the destination's address.
    streaming: Option<(K, usize)>,
}

impl<K> Twins<K> {
    /// `generate` is told whether to stream. `alignment` is in bytes, a power of two, or `None` never to stream.
    pub fn new(alignment: Option<usize>, generate: impl Fn(bool) -> Result<K>) -> Result<Self> {
        let plain = generate(false)?;
        let streaming = alignment.map(|bytes| generate(true).map(|kernel| (kernel, bytes - 1)));
        Ok(Self { plain, streaming: streaming.transpose()? })
    }

    /// A destination that is among the `inputs` is in the cache by the time it is written, and so is not streamed.
    #[inline]
    pub fn choose(&self, destination: usize, inputs: &[usize]) -> &K {
        match &self.streaming {
            Some((kernel, low_bits)) if destination & low_bits == 0 && !inputs.contains(&destination) => kernel,
            _ => &self.plain,
        }
    }
}
