//! For `.ci/packages`: a user's first program.

use umbel::prelude::*;

#[kernel]
fn scale(values: &mut [f32]) {
    values[dispatch_id().x] *= 2.0;
}

fn main() -> umbel::Result<()> {
    let device = Device::best()?;
    let values = device.buffer_from(&[1.0f32, 2.0, 3.0])?;
    device.compile(scale)?.dispatch(values.len(), &values)?;
    println!("{:?}", values.to_vec()?);
    Ok(())
}
