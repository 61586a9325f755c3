//! Binarization, binary and deformable convolution, and ROI pooling.

use crate::support::{Chain, Edge, Operands, Random, Tensor, Tolerance, execute, plan, positions, sweep, targets};
use dnnl::error::Error;
use dnnl::memory::{Argument, Attributes, DataType::*, MemoryDesc, PostOp};
use dnnl::primitive::extension::*;
use dnnl::primitive::geometry::Window;
use dnnl::primitive::{Descriptor, Given, Primitive};
use dnnl::runtime::Buffer;

fn layout_or_any(random: &mut Random, dims: &[usize], data_type: dnnl::memory::DataType) -> MemoryDesc {
    if random.one_in(2) { MemoryDesc::any(dims, data_type).unwrap() } else { random.layout(dims, data_type) }
}

fn with(position: &[usize], axis: usize, index: usize) -> Vec<usize> {
    [&position[..axis], &[index], &position[axis + 1..]].concat()
}

/// The value, +1 or -1, of a tensor whose bits lie along `axis`.
fn sign(bits: &Tensor, axis: usize, position: &[usize]) -> f64 {
    f64::from(bits.get(&with(position, axis, position[axis] / 8)) as u8 >> (position[axis] % 8) & 1) * 2.0 - 1.0
}

/// Thresholds and masks, and the check of the bits that they make.
struct Thresholds([Tensor; 2]);

impl Thresholds {
    fn new(random: &mut Random, channels: usize) -> Self {
        let desc = |data_type| MemoryDesc::plain(&[channels], data_type).unwrap();
        let thresholds = Tensor::from_fn(&desc(F32), |_| random.integer(-2..=2));
        Self([thresholds, Tensor::from_fn(&desc(S32), |_| random.integer(-1..=0))])
    }

    fn check(&self, bits: &Tensor, value: impl Fn(&[usize]) -> f64) {
        bits.assert_matches(Tolerance::EXACT, |at| {
            let bit = |channel| {
                (value(&with(at, 1, channel)) > self.0[0].get(&[channel])) == (self.0[1].get(&[channel]) != 0.0)
            };
            let channels = 8 * at[1]..self.0[0].desc.elements().min(8 * at[1] + 8);
            channels.map(|channel| f64::from(u8::from(bit(channel)) << (channel % 8))).sum()
        });
    }
}

#[test]
fn binarization_matches_scalar_code() {
    sweep(60, |random, target| {
        let dims = [random.size(1..=2), random.size(1..=150), random.size(1..=9), random.size(1..=3)];
        let dims = &dims[..random.size(2..=4)];
        let (source, has_thresholds) = (random.layout(dims, F32), !random.one_in(4));
        let destination = layout_or_any(random, &with(dims, 1, dims[1].div_ceil(8)), U8);
        let descriptor =
            plan(&Binarization { source: source.clone(), destination, has_thresholds }, &Attributes::default(), target)
                .unwrap();
        let source = Tensor::from_fn(&source, |_| random.pick(&[-2.0, -1.0, 0.0, 1.0, 3.0, f64::NAN]));
        let (bits, mut thresholds) =
            (Tensor::new(descriptor.desc(Argument::DESTINATION)), Thresholds::new(random, dims[1]));
        if !has_thresholds {
            thresholds.0 = [0, 1].map(|index| Tensor::from_fn(&thresholds.0[index].desc, |_| -(index as f64)));
        }
        let own = [(Argument::SOURCE, &source), (Argument::DESTINATION, &bits)];
        execute(&descriptor, own.into_iter().chain([THRESHOLDS, OUTPUT_MASK].into_iter().zip(&thresholds.0)));
        thresholds.check(&bits, |at| source.get(at));
    });
}

/// A window with the sizes of its input, kernel and output.
fn window(random: &mut Random, rank: usize, longest: usize) -> (Window, [Vec<usize>; 3]) {
    let (mut window, mut sizes) = (Window::default(), [const { Vec::new() }; 3]);
    for _ in 0..rank {
        let [kernel, stride, spacing] = [3, 2, 2].map(|most| random.size(1..=most));
        let [before, after] = [0; 2].map(|_| random.pick(&[0, 1, 1, 3]));
        let reach = (kernel - 1) * spacing + 1;
        let input = random.size(1..=longest).max(reach.saturating_sub(before + after));
        window.strides.push(stride as isize);
        window.dilations.push(spacing as isize - 1);
        window.padding_before.push(before as isize);
        window.padding_after.push(after as isize);
        let output = (input + before + after - reach) / stride + 1;
        sizes.iter_mut().zip([input, kernel, output]).for_each(|(sizes, size)| sizes.push(size));
    }
    (window, sizes)
}

fn under(window: &Window, axis: usize, output: usize, tap: usize) -> isize {
    output as isize * window.strides[axis] + tap as isize * (window.dilations[axis] + 1) - window.padding_before[axis]
}

#[test]
fn binary_convolution_is_a_convolution_of_signs() {
    sweep(70, |random, target| {
        let (rank, groups, batch) = (random.pick(&[1, 2, 2, 3]), random.pick(&[1, 1, 1, 2, 3]), random.size(1..=2));
        let shapes = [(3, 70), (8, 33), (31, 9), (32, 16), (37, 5), (64, 8), (300, 3), (5, 150)];
        let (inputs, outputs): (usize, usize) = random.pick(&shapes);
        let (window, [input, kernel, output]) = window(random, rank, [40, 6, 2][rank - 1]);
        let (padding, binarizes) = (random.integer(-1..=1), random.one_in(3));
        let result = [&[batch, groups * outputs], &output[..]].concat();
        let weights = [&[groups, outputs, inputs.div_ceil(8)][usize::from(groups == 1)..], &kernel[..]].concat();
        let problem = BinaryConvolution {
            channels: groups * inputs,
            source: layout_or_any(random, &[&[batch, (groups * inputs).div_ceil(8)], &input[..]].concat(), U8),
            weights: layout_or_any(random, &weights, U8),
            destination: match binarizes {
                true => layout_or_any(random, &with(&result, 1, result[1].div_ceil(8)), U8),
                false => layout_or_any(random, &result, F32),
            },
            window: window.clone(),
            padding: padding as i32,
            binarizes,
        };
        let post_ops = match binarizes {
            true => vec![PostOp::Prelu { mask: 2 }; random.below(2)],
            false => Chain::ALL.random(random, &result),
        };
        let descriptor = plan(&problem, &Attributes { post_ops, ..Attributes::default() }, target).unwrap();
        // Bits that all differ make the counts as large as they get.
        let (is_extreme, packed_axis) = (random.one_in(6), weights.len() - rank - 1);
        let source =
            Tensor::from_fn(
                descriptor.desc(Argument::SOURCE),
                |_| if is_extreme { 0.0 } else { random.integer(0..=255) },
            );
        let weights = Tensor::from_fn(descriptor.desc(Argument::WEIGHTS), |at| {
            let byte = if is_extreme { 255 } else { random.below(256) };
            (byte & 255 >> (8 * at[packed_axis] + 8).saturating_sub(inputs)) as f64
        });
        let previous = Tensor::from_fn(descriptor.desc(Argument::DESTINATION), |_| random.integer(0..=4));
        let (destination, thresholds) = (previous.copy_at(Edge::End), Thresholds::new(random, result[1]));
        let operands = Operands::random_for(random, &descriptor, &result);
        let own = [(Argument::SOURCE, &source), (Argument::WEIGHTS, &weights), (Argument::DESTINATION, &destination)];
        execute(
            &descriptor,
            operands.and(own.into_iter().chain([THRESHOLDS, OUTPUT_MASK].into_iter().zip(&thresholds.0))),
        );

        let signs = |tensor: &Tensor, axis, count| -> Vec<f64> {
            let order = |at: &[usize]| [&at[..axis], &at[at.len() - 1..], &at[axis..at.len() - 1]].concat();
            let dims = [&tensor.desc.dims()[..axis], &tensor.desc.dims()[axis + 1..], &[count]].concat();
            positions(&dims).map(|at| sign(tensor, axis, &order(&at))).collect()
        };
        let (image, filters) = (signs(&source, 1, groups * inputs), signs(&weights, packed_axis, inputs));
        let value = |at: &[usize]| {
            let taps = positions(&kernel).zip(filters.chunks(inputs).skip(at[1] * kernel.iter().product::<usize>()));
            let sum = taps.map(|(tap, filter)| {
                let pixel = (0..rank).try_fold(at[0], |pixel, axis| {
                    let index = usize::try_from(under(&window, axis, at[2 + axis], tap[axis])).ok()?;
                    (index < input[axis]).then_some(pixel * input[axis] + index)
                });
                let value = |channel| {
                    pixel.map_or(padding, |pixel| image[(pixel * groups + at[1] / outputs) * inputs + channel])
                };
                (0..inputs).map(|channel| value(channel) * filter[channel]).sum::<f64>()
            });
            operands.finish(at, sum.sum(), if binarizes { 0.0 } else { previous.get(at) })
        };
        if binarizes {
            thresholds.check(&destination, value)
        } else {
            destination.assert_matches(Tolerance::of(2e-5), value)
        }
    });
}

/// The image between its pixels, with zeros around it.
fn interpolate(image: &Tensor, [index, channel]: [usize; 2], y: f64, x: f64) -> f64 {
    let pixels = positions(&image.desc.dims()[2..]).map(|at| (at[0], at[1]));
    let weight = |pixel: usize, place: f64| (1.0 - (pixel as f64 - place).abs()).max(0.0);
    let near = pixels.filter(|&(row, column)| weight(row, y) * weight(column, x) > 0.0);
    near.map(|(row, column)| weight(row, y) * weight(column, x) * image.get(&[index, channel, row, column])).sum()
}

#[test]
fn deformable_convolution_matches_scalar_code() {
    sweep(50, |random, target| {
        let (groups, deformable_groups, batch) =
            (random.pick(&[1, 1, 2]), random.pick(&[1, 1, 2, 3]), random.size(1..=2));
        let (inputs, outputs, longest) = random.pick(&[(1, 1, 16), (2, 18, 9), (8, 4, 6), (17, 3, 5), (70, 2, 2)]);
        let (inputs, (window, [input, kernel, output])) = (inputs * deformable_groups, window(random, 2, longest));
        let (taps, border) = (kernel[0] * kernel[1], random.pick(&[Border::Clamp, Border::Fade]));
        let mut image = |channels, sizes: &[usize]| layout_or_any(random, &[batch, channels, sizes[0], sizes[1]], F32);
        let (source, destination) = (image(groups * inputs, &input), image(groups * outputs, &output));
        let [offsets, mask] = [2, 1].map(|planes| image(planes * deformable_groups * taps, &output));
        let problem = DeformableConvolution {
            mask: random.pick(&[mask, MemoryDesc::ZERO]),
            weights: layout_or_any(
                random,
                &[groups, outputs, inputs, kernel[0], kernel[1]][usize::from(groups == 1)..],
                F32,
            ),
            bias: random.pick(&[MemoryDesc::plain(&[groups * outputs], F32).unwrap(), MemoryDesc::ZERO]),
            window: window.clone(),
            source,
            offsets,
            destination,
            deformable_groups,
            border,
        };
        let descriptor = plan(&problem, &Attributes::default(), target).unwrap();
        let arguments = [Argument::SOURCE, Argument::SOURCE_1, Argument::SOURCE_2, Argument::WEIGHTS, Argument::BIAS];
        let tensors = arguments.map(|argument| {
            Tensor::from_fn(descriptor.desc(argument), |_| match argument {
                Argument::SOURCE_1 if random.one_in(30) => random.pick(&[f64::NAN, 1e30, -1e30, f64::INFINITY]),
                Argument::SOURCE_1 => random.integer(-8..=8) / 4.0,
                _ => random.integer(-3..=3),
            })
        });
        let destination = Tensor::new(descriptor.desc(Argument::DESTINATION));
        execute(&descriptor, arguments.into_iter().zip(&tensors).chain([(Argument::DESTINATION, &destination)]));

        let [source, offsets, mask, weights, bias] = &tensors;
        let sample = |at: &[usize]| {
            let plane = at[3] / (groups * inputs / deformable_groups) * taps + at[4] * kernel[1] + at[5];
            let [y, x] = [0, 1].map(|axis| {
                let place = under(&window, axis, at[1 + axis], at[4 + axis]) as f64
                    + offsets.get(&[at[0], 2 * plane + axis, at[1], at[2]]);
                match border {
                    Border::Clamp if (0.0..input[axis] as f64).contains(&place) => place.min(input[axis] as f64 - 1.0),
                    Border::Clamp => -1.0,
                    Border::Fade => place,
                }
            });
            interpolate(source, [at[0], at[3]], y, x)
                * if mask.desc.is_zero() { 1.0 } else { mask.get(&[at[0], plane, at[1], at[2]]) }
        };
        let samples: Vec<f64> = positions(&[batch, output[0], output[1], groups * inputs, kernel[0], kernel[1]])
            .map(|at| sample(&at))
            .collect();
        let (weights, depth) = (weights.values(), inputs * taps);
        destination.assert_matches(Tolerance::EXACT, |at| {
            let row = ((at[0] * output[0] + at[2]) * output[1] + at[3]) * groups + at[1] / outputs;
            let sum: f64 = (0..depth).map(|index| samples[row * depth + index] * weights[at[1] * depth + index]).sum();
            sum + if bias.desc.is_zero() { 0.0 } else { bias.get(&at[1..2]) }
        });
    });
}

#[test]
fn region_pooling_matches_scalar_code() {
    sweep(60, |random, target| {
        let from = [random.size(1..=3), random.pick(&[1, 3, 8, 19, 140]), random.size(1..=9), random.size(1..=9)];
        let (to, scale) = ([random.size(1..=9), from[1], random.pick(&[1, 2, 3, 5]), random.pick(&[1, 2, 3, 5])], 0.25);
        let sampling = random.pick(&[RegionSampling::Maximum(f64::to_bits(scale)), RegionSampling::Bilinear]);
        let [source, regions, destination] = [&from[..], &[to[0], 5], &to].map(|dims| layout_or_any(random, dims, F32));
        let descriptor =
            plan(&RegionPooling { sampling, source, regions, destination }, &Attributes::default(), target).unwrap();
        let (source, listed) =
            (Tensor::from_fn(descriptor.desc(Argument::SOURCE), |_| random.integer(-9..=3)), random.below(12));
        let regions = Tensor::from_fn(descriptor.desc(Argument::SOURCE_1), |at| match at[1] {
            0 if at[0] >= listed => {
                if at[0] == listed {
                    -1.0
                } else {
                    77.0
                }
            }
            0 => random.below(from[0]) as f64,
            _ if sampling == RegionSampling::Bilinear => random.integer(-1..=9) / 8.0,
            _ => random.integer(-8..=44),
        });
        let destination = Tensor::new(descriptor.desc(Argument::DESTINATION));
        execute(
            &descriptor,
            [(Argument::SOURCE, &source), (Argument::SOURCE_1, &regions), (Argument::DESTINATION, &destination)],
        );
        destination.assert_matches(Tolerance::EXACT, |at| {
            let image = regions.get(&[at[0], 0]) as usize;
            let ends = |axis: usize| [4 - axis, 6 - axis].map(|column| regions.get(&[at[0], column]));
            if at[0] >= listed {
                return 0.0;
            } else if sampling == RegionSampling::Bilinear {
                let [y, x] = [2, 3].map(|axis| {
                    let ([first, last], span) = (ends(axis), from[axis] as f64 - 1.0);
                    let share = if to[axis] == 1 { 0.5 } else { at[axis] as f64 / (to[axis] - 1) as f64 };
                    Some((first + share * (last - first)) * span)
                        .filter(|place| (0.0..=span).contains(place))
                        .unwrap_or(-1.0)
                });
                return interpolate(&source, [image, at[1]], y, x);
            }
            let is_in_bin = |axis: usize, pixel: usize| {
                let [first, last] = ends(axis).map(|end| (end * scale).round());
                let edge = |bin: usize| first + bin as f64 * (last - first + 1.0).max(1.0) / to[axis] as f64;
                (edge(at[axis]).floor()..edge(at[axis] + 1).ceil()).contains(&(pixel as f64))
            };
            let bin = positions(&from[2..]).filter(|pixel| is_in_bin(2, pixel[0]) && is_in_bin(3, pixel[1]));
            bin.map(|pixel| source.get(&[image, at[1], pixel[0], pixel[1]])).reduce(f64::max).unwrap_or(0.0)
        });
    });
}

#[test]
fn a_region_of_no_image_is_refused_before_anything_is_written() {
    let [source, regions, destination] =
        [&[2, 3, 4, 4][..], &[2, 5], &[2, 3, 2, 2]].map(|dims| MemoryDesc::plain(dims, F32).unwrap());
    let problem = RegionPooling { sampling: RegionSampling::Bilinear, source, regions, destination };
    let primitive = Primitive::new(Descriptor::new(&problem, &Attributes::default(), targets()[0]).unwrap()).unwrap();
    for image in [2.0, -2.0, 1e20, f64::NAN] {
        let regions = Tensor::from_fn(&problem.regions, |at| if at == [1, 0] { image } else { 0.0 });
        let [source, destination] =
            [&problem.source, &problem.destination].map(|desc| Tensor::from_fn(desc, |at| at[3] as f64));
        let (before, tensors) = (
            destination.values(),
            [(Argument::SOURCE, &source), (Argument::SOURCE_1, &regions), (Argument::DESTINATION, &destination)],
        );
        let find = |wanted| {
            tensors
                .iter()
                .find(|entry| entry.0 == wanted)
                .map(|(_, tensor)| Given::new(&tensor.desc, tensor.bytes.pointer()))
        };
        // SAFETY: each buffer spans its descriptor.
        assert!(matches!(unsafe { primitive.execute(find) }, Err(Error::Invalid(_))), "{image}");
        assert_eq!(destination.values(), before);
    }
}

#[test]
fn results_that_outgrow_the_caches_are_whole_at_any_alignment() {
    let (channels, count) = (1024, 128);
    let desc = |dims: &[usize]| MemoryDesc::channels_last(dims, F32).unwrap();
    let [source, regions, destination] = [&[1, channels, 2, 2][..], &[count, 5], &[count, channels, 7, 7]].map(desc);
    let image: Vec<f32> = (0..source.elements()).map(|index| (index % channels) as f32).collect();
    let boxes = [[0.0_f32, 0.0, 0.0, 0.0, 0.0]].repeat(count - 1).into_iter().chain([[-1.0; 5]]).collect::<Vec<_>>();
    let (room, listed) = (Buffer::new(destination.size() + 4).unwrap(), (count - 1) * 49 * channels);
    for (index, target) in targets().into_iter().enumerate() {
        for sampling in [RegionSampling::Bilinear, RegionSampling::Maximum(1_f64.to_bits())] {
            let (source, regions, destination) = (source.clone(), regions.clone(), destination.clone());
            let problem = RegionPooling { sampling, source, regions, destination };
            let primitive = Primitive::new(Descriptor::new(&problem, &Attributes::default(), target).unwrap()).unwrap();
            let is_aligned = index > 0 || sampling == RegionSampling::Bilinear;
            let first = room.pointer().wrapping_add(if is_aligned { 0 } else { 4 });
            let find = |argument| {
                let buffer = match argument {
                    Argument::SOURCE => image.as_ptr() as *mut u8,
                    Argument::SOURCE_1 => boxes.as_ptr() as *mut u8,
                    _ => first,
                };
                Some(Given::new(primitive.descriptor().desc(argument), buffer))
            };
            // SAFETY: each buffer spans its descriptor, and the result is read after it has been written.
            let result = unsafe {
                first.write_bytes(0xff, problem.destination.size());
                primitive.execute(find).unwrap();
                std::slice::from_raw_parts(first.cast::<f32>(), problem.destination.elements())
            };
            assert!(result[..listed].chunks(channels).all(|pixel| pixel == &image[..channels]), "{target:?}");
            assert!(result[listed..].iter().all(|&value| value == 0.0), "{target:?}");
        }
    }
}
