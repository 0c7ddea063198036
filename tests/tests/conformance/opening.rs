//! What only the CUDA device has to show: it is opened by ordinal, any number of times.

use std::thread;

use vramkit_core::{Device, Stream};
use vramkit_cuda::{CudaDevice, DriverAllocator};
use vramkit_tests::on_driver;

#[test]
fn devices_of_one_ordinal_are_the_same_device() {
    on_driver(|driver| {
        let threads = [(); 4].map(|()| thread::spawn(|| CudaDevice::new(0).unwrap()));
        let devices = threads.map(|thread| thread.join().unwrap());
        assert!(devices.iter().all(|device| std::ptr::eq(device.info(), devices[0].info())));
        let streams = devices.map(|device| Stream::new(DriverAllocator::new(device)).unwrap());
        streams[0].wait_for(&streams[1]).unwrap();
        drop(streams);
        assert!(driver.is_none_or(|driver| driver.context_references() == 0));
    });
}
