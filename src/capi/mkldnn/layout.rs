//! MKL-DNN's memory descriptor, and the way to and from the core's.

use std::cmp::Reverse;
use std::ffi::c_int;

use super::format::Blocks;
use super::*;
use crate::memory::{DataType, Dims, MAX_RANK, MemoryDesc};
use crate::{ensure, ensure_served, invalid};

type Format = mkldnn_memory_format_t;

impl Default for mkldnn_memory_desc_t {
    /// The descriptor of an absent tensor.
    fn default() -> Self {
        Self {
            primitive_kind: mkldnn_primitive_kind_t::mkldnn_memory,
            ndims: 0,
            dims: Default::default(),
            data_type: mkldnn_data_type_t::mkldnn_data_type_undef,
            format: Format::mkldnn_format_undef,
            layout_desc: mkldnn_layout_desc_t { blocking: Default::default() },
        }
    }
}

/// Values that must not be negative, as sizes.
pub(super) fn sizes<T: Copy + TryInto<usize> + std::fmt::Debug>(values: &[T]) -> Result<Dims> {
    ensure!(values.len() <= MAX_RANK, "{} axes are more than {MAX_RANK}", values.len());
    values.iter().map(|&value| value.try_into().map_err(|_| invalid!("{values:?} has a negative value"))).collect()
}

fn narrowed(sizes: &[usize]) -> Result<mkldnn_dims_t> {
    ensure!(sizes.iter().all(|&size| c_int::try_from(size).is_ok()), "{sizes:?} has a dimension over 2^31 - 1");
    Ok(std::array::from_fn(|axis| sizes.get(axis).map_or(0, |&size| size as c_int)))
}

impl mkldnn_memory_desc_t {
    /// A dense tensor in a named format, or one whose format is `any`.
    pub(super) fn new(dims: &[usize], data_type: mkldnn_data_type_t, format: Format) -> Result<Self> {
        if format == Format::mkldnn_any {
            let rank = MemoryDesc::any(dims, data_type.to_core()?)?.rank() as c_int;
            return Ok(Self { ndims: rank, dims: narrowed(dims)?, data_type, format, ..Self::default() });
        }
        let (order, blocks) = format.layout().ok_or_else(|| invalid!("format {} names no layout", format.0))?;
        let mut padded: Dims = dims.iter().copied().collect();
        if let (mkldnn_data_type_t::mkldnn_bin, Format::mkldnn_nhwc, [_, channels, ..]) =
            (data_type, format, &mut padded[..])
        {
            *channels = channels.next_multiple_of(8);
        }
        let desc = MemoryDesc::with_order(&padded, data_type.to_core()?, &order, &blocks)?;
        Ok(Self { dims: narrowed(dims)?, data_type, ..Self::describing(&desc, format)? })
    }

    /// The fields that say where `desc` has its elements.
    pub(super) fn describing(desc: &MemoryDesc, format: Format) -> Result<Self> {
        let mut blocking = mkldnn_blocking_desc_t {
            block_dims: narrowed(&(0..desc.rank()).map(|axis| desc.block(axis)).collect::<Dims>())?,
            padding_dims: narrowed(desc.padded_dims())?,
            offset_padding: desc.offset() as isize,
            ..Default::default()
        };
        let blocked = desc.block_columns().0;
        for axis in 0..desc.rank() {
            // An axis that is split twice is described by its outer block.
            let within = match blocked.iter().position(|&own| own == axis) {
                Some(place) => blocked.get(1).filter(|_| place == 0).map_or(1, |&inner| desc.block(inner)),
                None if blocked.iter().all(|&own| own > axis) => desc.block_elements(),
                None => 1,
            };
            (blocking.strides[0][axis], blocking.strides[1][axis]) = (desc.strides()[axis] as isize, within as isize);
        }
        Ok(Self {
            ndims: desc.rank() as c_int,
            dims: narrowed(desc.dims())?,
            data_type: mkldnn_data_type_t::from_core(desc.data_type()),
            format,
            layout_desc: mkldnn_layout_desc_t { blocking },
            ..Self::default()
        })
    }

    /// A layout that the core chose, under a name for activations if one fits.
    pub(super) fn from_core(desc: &MemoryDesc) -> Result<Self> {
        if desc.is_zero() {
            return Ok(Self::default());
        }
        let fits = |format: &Format| {
            let layout = format.layout().and_then(|(order, blocks)| {
                MemoryDesc::with_order(desc.dims(), desc.data_type(), &order, &blocks).ok()
            });
            layout.is_some_and(|layout| layout == *desc)
        };
        let found = (Format::mkldnn_x.0..=Format::mkldnn_nCdhw16c.0).map(mkldnn_memory_format_t).find(fits);
        Self::describing(desc, found.unwrap_or(Format::mkldnn_blocked))
    }

    /// Zero if `ndims` is out of range, which [`Self::shape`] refuses.
    pub(super) fn rank(&self) -> usize {
        usize::try_from(self.ndims).ok().filter(|&rank| rank <= MAX_RANK).unwrap_or(0)
    }

    pub(super) fn shape(&self) -> Result<Dims> {
        ensure!(self.rank() as c_int == self.ndims, "{} is not a number of axes", self.ndims);
        sizes(&self.dims[..self.rank()])
    }

    pub(super) fn is_absent(&self) -> bool {
        self.ndims == 0 || self.format == Format::mkldnn_format_undef
    }

    pub(super) fn is_any(&self) -> bool {
        !self.is_absent() && self.format == Format::mkldnn_any
    }

    pub(super) fn is_bits(&self) -> bool {
        self.data_type == mkldnn_data_type_t::mkldnn_bin
    }

    pub(super) fn blocking(&self) -> &mkldnn_blocking_desc_t {
        // SAFETY: this member covers the union, and any bits are valid in it.
        unsafe { &self.layout_desc.blocking }
    }

    /// The core's descriptor, counted in elements of any type.
    pub(super) fn elements(&self) -> Result<MemoryDesc> {
        if self.is_absent() {
            return Ok(MemoryDesc::ZERO);
        }
        let (dims, data_type, blocking) = (self.shape()?, self.data_type.to_core()?, self.blocking());
        if self.is_any() {
            return MemoryDesc::any(&dims, data_type);
        }
        let is_packed = [Format::mkldnn_wino_fmt, Format::mkldnn_rnn_packed].contains(&self.format);
        ensure_served!(!is_packed, "weights that another library packed");
        ensure!(
            self.format == Format::mkldnn_blocked || self.format.layout().is_some(),
            "{} is no format",
            self.format.0
        );
        let (rank, offset) = (dims.len(), sizes(&[blocking.offset_padding])?[0]);
        // Only the size depends on these, and it has no status to refuse them with.
        sizes(&blocking.padding_dims[..rank])?;
        let (strides, blocks) = (sizes(&blocking.strides[0][..rank])?, self.blocks()?);
        let desc = MemoryDesc::with_layout(&dims, data_type, &strides, &blocks, offset)?;
        let start = sizes(&blocking.offset_padding_to_data[..rank])?;
        if start.iter().all(|&index| index == 0) {
            return Ok(desc);
        }
        let whole: Dims = dims.iter().zip(&start).map(|(size, start)| size + start).collect();
        MemoryDesc::with_layout(&whole, data_type, &strides, &blocks, offset)?.submemory(&dims, &start)
    }

    fn blocks(&self) -> Result<Blocks> {
        let (rank, blocking) = (self.rank(), self.blocking());
        let sizes = sizes(&blocking.block_dims[..rank])?;
        ensure!(!sizes.contains(&0), "a block has no elements");
        let mut axes: Dims = (0..rank).filter(|&axis| sizes[axis] > 1).collect();
        axes.sort_unstable_by_key(|&axis| Reverse(blocking.strides[1][axis]));
        let volume = axes.iter().rev().try_fold(1_usize, |stride, &axis| {
            (blocking.strides[1][axis] == stride as isize).then(|| stride.saturating_mul(sizes[axis]))
        });
        ensure_served!(volume.is_some() && axes.len() <= Blocks::new().capacity(), "blocks that have gaps inside");
        Ok(self.format.nested_blocks().unwrap_or_else(|| axes.iter().map(|&axis| (axis, sizes[axis])).collect()))
    }

    /// The core's descriptor of a tensor of numbers.
    pub(super) fn to_core(self) -> Result<MemoryDesc> {
        let desc = self.elements()?;
        ensure_served!(desc.data_type() != DataType::S16, "the s16 type");
        ensure_served!(desc.is_zero() || !self.is_bits(), "this operand cannot be bits");
        Ok(desc)
    }

    /// The core's descriptor of bits, if each byte holds eight neighbours along `axis`.
    pub(super) fn to_bytes(self, axis: usize) -> Result<Option<MemoryDesc>> {
        let bits = self.elements()?;
        ensure!(self.is_bits() && axis < bits.rank(), "{bits:?} is not a tensor of bits with a channel axis");
        let [mut dims, mut strides] = [bits.dims(), bits.strides()].map(|values| Dims::from_iter(values.to_vec()));
        let mut blocks: Blocks = bits.blocks().iter().copied().collect();
        match blocks.last_mut() {
            Some((inner, size)) if *inner == axis && size.is_multiple_of(8) => *size /= 8,
            None if strides[axis] == 1 => strides[axis] = 8,
            _ => return Ok(None),
        }
        if !strides.iter().chain([&bits.offset()]).all(|bits| bits.is_multiple_of(8)) {
            return Ok(None);
        }
        dims[axis] = dims[axis].div_ceil(8);
        strides.iter_mut().for_each(|stride| *stride /= 8);
        MemoryDesc::with_layout(&dims, DataType::U8, &strides, &blocks, bits.offset() / 8).map(Some)
    }

    /// This tensor, in `format` if its own is `any`. Row-major if there is no such format.
    pub(super) fn or_format(&self, format: Option<Format>) -> Result<Self> {
        match format.or_else(|| Format::plain(self.rank())) {
            _ if !self.is_any() => Ok(*self),
            Some(format) => Self::new(&self.shape()?, self.data_type, format),
            None => Self::from_core(&self.elements()?.like(&MemoryDesc::ZERO)?),
        }
    }

    pub(super) fn or_plain(&self) -> Result<Self> {
        self.or_format(None)
    }

    /// This tensor, in the format that [`Format::spelled`] finds if its own is `any`.
    pub(super) fn or_spelled(&self, pattern: &str) -> Result<Self> {
        self.or_format(self.rank().checked_sub(2).and_then(|spatial_axes| Format::spelled(pattern, spatial_axes)))
    }

    /// This tensor, laid out like `model` if its own format is `any`.
    pub(super) fn or_like(&self, model: &Self) -> Result<Self> {
        match model.format {
            _ if !self.is_any() => Ok(*self),
            _ if model.is_any() || model.is_absent() || model.ndims != self.ndims => self.or_plain(),
            Format::mkldnn_blocked => Self::from_core(&self.elements()?.like(&model.elements()?)?),
            format => self.or_format(Some(format)),
        }
    }

    /// Bytes that a caller must provide; zero for a part that does not start its buffer.
    pub(super) fn size(&self) -> Result<usize> {
        let (desc, blocking) = (self.elements()?, self.blocking());
        if desc.is_empty() || blocking.offset_padding != 0 {
            return Ok(0);
        }
        let padded = sizes(&blocking.padding_dims[..desc.rank()])?;
        let length = |axis: usize| (padded[axis] / desc.block(axis)).saturating_mul(desc.strides()[axis]);
        let elements = (0..desc.rank()).map(length).max().unwrap_or(0);
        let compensation = match self.format.compensated_axes() {
            0 => 0,
            axes => padded.iter().take(axes).product::<usize>() * size_of::<i32>(),
        };
        Ok(elements.saturating_mul(desc.data_type().size()).max(desc.span()).saturating_add(compensation))
    }

    /// Equality by the fields of the layout, whatever its name: `nchw` equals `oihw`, and never `nhwc`.
    pub(super) fn equals(&self, other: &Self) -> bool {
        let key = |desc: &Self| {
            let (blocking, format) = (*desc.blocking(), desc.format);
            let axis = |axis: usize| {
                let counts = [desc.dims, blocking.block_dims, blocking.padding_dims, blocking.offset_padding_to_data];
                (counts.map(|values| values[axis]), blocking.strides.map(|strides| strides[axis]))
            };
            let axes: Vec<_> = (0..desc.rank()).map(axis).collect();
            (desc.data_type, axes, blocking.offset_padding, format.nested_blocks(), format.compensated_axes())
        };
        if self.is_absent() || other.is_absent() {
            self.is_absent() == other.is_absent()
        } else {
            key(self) == key(other)
        }
    }
}
