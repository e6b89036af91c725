//! Transfers, streams, threads, memory and several GPUs.

use std::thread;
use std::time::Duration;

use tenrec_core::build::IndexRules;
use tenrec_core::exec::run_once;
use tenrec_core::expr::Binary;
use tenrec_core::{Array, Builder, Context, DType, DType::*, DeviceId, ErrorKind, Result, Scalar};
use tenrec_cuda::{Gpu, Stream, describe};

use crate::arrays::{assert_close, integers, random};
use crate::harness::{GPU, alone, call, execute, graph, host, on_gpu, options, program};
use crate::standin::say;

fn on<T>(stream: &Stream, work: impl FnOnce(&Context) -> Result<T>) -> T {
    call(stream, options(), work).0.unwrap()
}

fn doubled(cx: &Context, x: &Array) -> Result<Array> {
    let mut b = Builder::new();
    let x = b.constant(x.clone());
    let sum = b.binary(Binary::Add, x, x, S32)?;
    Ok(run_once(cx, &b.finish(&[sum])?)?.remove(0))
}

#[test]
fn arrays_go_there_and_back() {
    let transposed = {
        let mut b = Builder::new();
        let x = b.constant(random(F32, &[5, 7], 1));
        let x = b.transpose(x, &[1, 0]).unwrap();
        run_once(&host(), &b.finish(&[x]).unwrap()).unwrap().remove(0)
    };
    let vast = random(F32, &[3], 1).broadcast_to(&[1 << 40, 3]).unwrap();
    let others = [transposed, random(C128, &[], 1), random(F32, &[0, 3], 1), vast];
    for array in DType::ALL.iter().map(|&dtype| random(dtype, &[3, 5], 1)).chain(others) {
        let there = on_gpu(|cx| cx.adopt(array.clone())).unwrap();
        assert_eq!((there.device(), there.spec()), (DeviceId::Cuda(0), array.spec()));
        let back = on_gpu(|cx| cx.to_host(there)).unwrap();
        assert_close(&back.without_broadcast(), &array.without_broadcast(), 0.0, "the copy");
    }
}

#[test]
fn arrays_cross_streams_in_order() {
    let x = random(S32, &[64], 1);
    let twice = doubled(&host(), &x).unwrap();
    let (first, second) = (Stream::new(*GPU).unwrap(), Stream::new(*GPU).unwrap());
    let clear = program(graph(std::slice::from_ref(&x), |b, x| {
        let zeros = b.full(Scalar::Integer(0), S32, &[64])?;
        Ok(vec![b.slice_update(x[0], zeros, &[0])?])
    }));
    alone(|_| {
        for overwrite in [false, true] {
            // The second stream reads what the first has yet to write. The first then frees or
            // overwrites it, and ends before the second has begun.
            let shared = on(&first, |cx| doubled(cx, &x));
            let result = on(&second, |cx| doubled(cx, &shared));
            if overwrite {
                on(&first, |cx| execute(cx, &clear, vec![shared]));
            } else {
                drop(shared);
            }
            on(&first, |cx| cx.device.allocate(16));
            first.synchronize().unwrap();
            assert_close(
                &on(&second, |cx| cx.to_host(result)),
                &doubled(&host(), &twice).unwrap(),
                0.0,
                "the result",
            );
        }
        let unwritten = on(&first, |cx| doubled(cx, &x));
        assert_close(&on(&second, |cx| cx.to_host(unwritten)), &twice, 0.0, "the download");
    });
}

#[test]
fn a_fault_reaches_only_the_thread_that_caused_it() {
    let source = on_gpu(|cx| cx.adopt(random(F32, &[4], 1))).unwrap();
    let take = |index: i128| {
        let mut b = Builder::new();
        let (x, indices) =
            (b.constant(source.clone()), b.constant(integers(S32, &[2], &[0, index])));
        let taken = b.take(x, indices, 0, IndexRules { name: "take", from_end: false })?;
        on_gpu(|cx| run_once(cx, &b.finish(&[taken])?))
    };
    thread::scope(|scope| {
        for index in 2..6 {
            scope.spawn(move || {
                let expected = (index >= 4)
                    .then(|| format!("index {index} is out of bounds for axis 0 with size 4"));
                (0..20).for_each(|_| {
                    assert_eq!(take(index).err().map(|error| error.message), expected)
                });
            });
        }
    });
}

#[test]
fn memory_is_counted_cached_and_given_back() {
    alone(|stream| {
        GPU.clear_cache().unwrap();
        let (before, bytes) = (GPU.memory_stats(), 256 << 20);
        let buffer = on(stream, |cx| cx.device.allocate(bytes));
        assert_eq!(GPU.memory_stats().active, before.active + bytes);
        // As in a destructor, on a thread that has no context.
        thread::spawn(move || drop(buffer)).join().unwrap();
        let after = GPU.memory_stats();
        assert!(after.active == before.active && after.cached >= bytes && after.peak >= bytes);
        GPU.clear_cache().unwrap();
        assert!(GPU.memory_stats().cached < bytes);
    });
}

#[test]
fn only_an_idle_cache_is_given_back() {
    alone(|stream| {
        let bytes = 256 << 20;
        on(stream, |cx| cx.device.allocate(bytes));
        for _ in 0..2 {
            GPU.trim(Duration::from_secs(3600)).unwrap();
            assert!(GPU.memory_stats().cached >= bytes);
        }
        GPU.trim(Duration::from_nanos(1)).unwrap();
        assert!(GPU.memory_stats().cached < bytes);
    });
}

#[test]
fn running_out_of_memory_is_an_error_that_leaves_the_gpu_usable() {
    alone(|stream| {
        let before = GPU.memory_stats();
        for (bytes, reason) in [
            (before.limit + 16, "of a limit of"),
            (before.limit - before.active - (1 << 20), "the GPU is full"),
        ] {
            let error = call(stream, options(), |cx| cx.device.allocate(bytes)).0.unwrap_err();
            assert!(
                error.kind == ErrorKind::OutOfMemory && error.message.contains(reason),
                "{error}"
            );
        }
        assert_eq!(GPU.memory_stats().active, before.active);
        // Two of these do not fit, and the first is freed on a stream that nobody has waited for.
        let other = Stream::new(*GPU).unwrap();
        for stream in [&other, stream] {
            on(stream, |cx| cx.device.allocate(before.limit / 8 * 5));
        }
        GPU.clear_cache().unwrap();
    });
}

#[test]
fn gpus_keep_their_arrays_apart() {
    let x = random(S32, &[64], 1);
    let first = on_gpu(|cx| cx.adopt(x.clone())).unwrap();
    let count = describe().unwrap().len();
    assert!(
        Gpu::open(count)
            .unwrap_err()
            .message
            .starts_with(&format!("there is no device {{:cuda, {count}}}"))
    );
    if count < 2 {
        return say("SKIPPED: the test of two GPUs");
    }
    let second = Gpu::open(1).unwrap().default_stream().unwrap();
    let result = on(second, |cx| doubled(cx, &x));
    assert_eq!(result.device(), DeviceId::Cuda(1));
    let error = call(second, options(), |cx| doubled(cx, &first)).0.unwrap_err();
    assert!(error.message.starts_with("operands are on different devices"));
    assert_close(
        &on(second, |cx| cx.to_host(result)),
        &doubled(&host(), &x).unwrap(),
        0.0,
        "the result",
    );
}
