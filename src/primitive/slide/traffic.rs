//! How a pass's tensors go through the caches: what is copied to a buffer, fetched early or streamed.

use super::tile::Shape;
use super::tiling::Tiling;
use super::{Line, Pass};
use crate::jit::is_costly;
use crate::kernel::window::{AXES, Arithmetic, COLUMNS, DESTINATION, INPUT, OPERANDS, OUTPUT, Operation, ROWS};
use crate::kernel::window::{SOURCE, WEIGHTS};
use crate::memory::DataType;
use crate::runtime::{Isa, LINE_BYTES, Target, WAY_BYTES};

/// Whether lines so many bytes apart all fall in one or two sets of the first cache.
fn crowds(pitch: isize) -> bool {
    pitch != 0 && pitch.unsigned_abs().is_multiple_of(WAY_BYTES / 2)
}

impl Pass {
    /// Whether each group writes whole cache lines of a destination that nothing reads, if that starts on a line.
    pub(super) fn can_stream(&self, isa: Isa) -> bool {
        let (view, lanes) = (&self.views[DESTINATION], self.shape.lanes);
        let mut steps = view.steps.iter().flatten().copied().chain([view.channel(lanes * self.shape.vectors)]);
        let is_read = self.views.iter().filter(|other| other.slot == view.slot).count() > 1;
        let is_direct = self.is_written(DESTINATION) && !self.is_buffer(DESTINATION) && self.formula.along.is_none();
        (view.data_type, lanes) == (DataType::F32, isa.lanes())
            && (view.block() == 1 || view.block() * size_of::<f32>() >= LINE_BYTES)
            && steps.all(|step| step % LINE_BYTES as isize == 0)
            && is_direct
            && !self.leaves_gaps(self.shape)
            // Overlapping tiles finish one vector along the row before they start on the rest of its lines.
            && (!self.shape.overlaps || lanes * size_of::<f32>() >= LINE_BYTES)
            && !is_read
    }

    /// Whether a group has one line of each pair in the destination. Main memory then runs at a fraction of its speed.
    pub(super) fn leaves_gaps(&self, shape: Shape) -> bool {
        let view = &self.views[DESTINATION];
        let pitch = view.steps[COLUMNS][OUTPUT].unsigned_abs();
        view.data_type.bytes(shape.lanes * shape.vectors) <= LINE_BYTES
            && pitch > 0
            && pitch.is_multiple_of(2 * LINE_BYTES)
    }

    /// The processor cannot follow one group of channels through main memory, so a box of a few rows fetches the next.
    pub(super) fn fetch_ahead(&mut self, tiling: &mut Tiling) {
        const BOX_INPUT_ROWS: usize = 4;
        // Strided pooling has so little to compute that the processor keeps up by itself.
        let most = if self.formula.operation.has_factors() && !self.lines[ROWS].reversed { 2 } else { 1 };
        let is_dense = [ROWS, COLUMNS]
            .iter()
            .all(|&axis| self.axes[axis] == axis && (1..=most).contains(&self.lines[axis].axis.stride));
        if is_dense && !self.is_buffer(SOURCE) {
            tiling.sizes[ROWS] = tiling.sizes[ROWS]
                .min((BOX_INPUT_ROWS / self.lines[ROWS].axis.stride).next_multiple_of(self.shape.rows));
            let rows = self.lines[ROWS].capacity(tiling.sizes[ROWS]);
            self.lead = Some(self.views[SOURCE].steps[ROWS][INPUT].wrapping_mul(rows as isize));
        }
    }

    /// Whether the source's pixels fall in two sets at most of a cache whose sets are too small for a tile.
    pub(super) fn is_cramped(&self, target: Target) -> bool {
        crowds(self.views[SOURCE].steps[self.axes[COLUMNS]][INPUT]) && target.l1_bytes <= 8 * WAY_BYTES
    }

    /// Whether inputs would often leave the first cache between their uses, so that a copy repays its making.
    fn loses_inputs(&self, target: Target) -> bool {
        let (formula, lines) = (&self.formula, [self.line(ROWS), self.line(COLUMNS)]);
        let step = self.views[SOURCE].steps[self.axes[COLUMNS]][INPUT];
        // Terms for each input, or for each output if those are more.
        let uses = |line: &Line| line.density() / line.advance()[INPUT].max(1) as f64;
        let sets = if step.unsigned_abs().is_multiple_of(WAY_BYTES) { 1.0 } else { 2.0 };
        let is_reused = match formula.operation {
            Operation::Products { .. } => uses(lines[0]) * uses(lines[1]) >= 2.0 * sets,
            operation => operation.correlates(),
        };
        // Every member reads the source again.
        let is_reread = formula.mixing.is_some() && !formula.operation.correlates();
        !formula.arithmetic.is_packed()
            && (is_reread && crowds(step.wrapping_mul(lines[1].advance()[INPUT]))
                || is_reused && self.is_cramped(target))
    }

    /// Whether many tiles would each convert the same weights.
    fn converts_weights_often(&self) -> bool {
        let pixels = self.lines[ROWS].outputs().saturating_mul(self.lines[COLUMNS].outputs());
        self.views[WEIGHTS].data_type != DataType::F32 && pixels >= 64
    }

    /// Sends the tensors that kernels cannot use as they are through buffers.
    pub(super) fn stage(&mut self, target: Target, lanes: usize, channels: usize) {
        // Each member of a group goes through both images of a gradient again, a piece of every pixel.
        let is_revisited = self.formula.mixing.is_some() && self.formula.operation.correlates();
        for index in (0..self.views.len()).filter(|_| self.formula.along.is_none()) {
            let view = &self.views[index];
            let is_in_loop =
                index == SOURCE || index == if self.formula.operation.correlates() { DESTINATION } else { WEIGHTS };
            // Only arithmetic on whole lanes can load one value for all channels.
            let is_narrow = self.formula.arithmetic == Arithmetic::Bytes || self.formula.arithmetic.is_packed();
            let is_broadcast = view.lane_step() == 0 && !(is_narrow && is_in_loop);
            let is_spread = channels > 1 && !is_broadcast && !view.has_adjacent_channels();
            let is_unfit = (2..lanes).contains(&view.block())
                || is_spread && (index < OPERANDS || view.is_spatial())
                || index == SOURCE && self.loses_inputs(target)
                || index < WEIGHTS && is_revisited && view.block() == 1 && channels > lanes
                || index == WEIGHTS && !is_narrow && self.converts_weights_often()
                || is_in_loop && is_costly(target.isa, view.data_type);
            if view.slot.is_present() && !self.is_buffer(index) && is_unfit {
                let is_kept = match self.formula.arithmetic {
                    Arithmetic::Bytes => true,
                    Arithmetic::Quads | Arithmetic::Pairs if index == SOURCE || index == WEIGHTS => true,
                    _ => view.data_type == DataType::S32,
                };
                let data_type = if is_kept { view.data_type } else { DataType::F32 };
                let buffer = view.buffer(data_type, lanes, &[[1; 3]; AXES]).0;
                self.outer[index] = Some(std::mem::replace(&mut self.views[index], buffer));
            }
        }
    }
}
