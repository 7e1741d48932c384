//! Runs the Rust samples of the README and the manual as documentation tests.

macro_rules! pages {
    ($($page:ident $file:literal)*) => {$(
        #[doc = include_str!(concat!("../../../", $file, ".md"))]
        mod $page {}
    )*};
}

pages! {
    readme "README"
    first_kernel "docs/tutorials/1-first-kernel"
    particles "docs/tutorials/2-particles"
    grids "docs/tutorials/3-grids"
    cooperation "docs/tutorials/4-cooperation"
    fitting "docs/tutorials/5-derivatives"
    shadow "docs/tutorials/6-rays"
    algorithms "docs/algorithms"
    cuda "docs/cuda"
    debugging "docs/debugging"
    derivatives "docs/derivatives"
    geometry "docs/geometry"
    language "docs/language"
    physics "docs/physics"
    rays "docs/rays"
    renderer "docs/renderer"
    resources "docs/resources"
    runtime "docs/runtime"
    shipping "docs/shipping"
    sparse "docs/sparse"
    streams "docs/streams"
    window "docs/window"
}
