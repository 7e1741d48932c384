"""The Python half of `test_twins.py`. The Rust half is `../examples/twins.rs`."""

import umbel as um
from umbel import Buffer, Float, Float3, UInt, dispatch_id


@um.kernel
def saxpy(a: Float, x: Buffer[Float], y: Buffer[Float]):
    i = dispatch_id().x
    y[i] += a * x[i]


@um.callable
def to_srgb(x: Float) -> Float:
    return 12.92 * x if x <= 0.0031308 else 1.055 * x ** (1 / um.Float(2.4)) - 0.055


@um.kernel
def fill(image: um.Image2d[um.Float4]):
    coord = dispatch_id().xy
    rg = coord / um.dispatch_size().xy
    image.write(coord, um.float4(to_srgb(rg.x), to_srgb(rg.y), 1, 1))


@um.struct
class Particle:
    position: Float3
    velocity: Float3
    alive: bool


@um.kernel
def advance(particles: Buffer[Particle], dt: Float, substeps: UInt):
    i = dispatch_id().x
    p = particles[i]
    if not p.alive:
        return
    for _ in range(substeps):
        p.velocity.y -= 9.8 * dt
        p.position += p.velocity * dt
        if p.position.y < 0:
            p.alive = False
            break
    particles[i] = p


@um.kernel
def diffuse(u: um.Array2[Float], next: um.Array2[Float]):
    at = dispatch_id().xy + 1
    around = u[at.x - 1, at.y] + u[at.x + 1, at.y] + u[at.x, at.y - 1] + u[at.x, at.y + 1]
    next[at] = u[at] + 0.2 * (around - 4 * u[at])


@um.kernel(fast_math=True)
def escape(points: Buffer[um.Float2], counts: Buffer[UInt], limit: UInt):
    i = dispatch_id().x
    c = points[i]
    x = y = count = 0
    while count < limit and x * x + y * y <= 4:
        x, y = x * x - y * y + c.x, 2 * x * y + c.y
        count += 1
    counts[i] = count


@um.kernel
def attract(positions: Buffer[Float3], pulls: Buffer[Float3]):
    i = dispatch_id().x
    own = positions[i]
    pull = 0
    for j in range(len(positions)):
        if j == i:
            continue
        d = positions[j] - own
        pull += d * (d @ d + 0.001).rsqrt() ** 3
    pulls[i] = pull


@um.kernel
def mean(values: Buffer[um.Double], out: Buffer[um.Double]):
    total = 0
    for j in reversed(range(1, len(values), 2)):
        total += values[j] * 0.1
    out[0] = total


@um.kernel
def atomics(values: Buffer[UInt], bins: Buffer[UInt], particles: Buffer[Particle]):
    i = dispatch_id().x
    old = bins[values[i] >> 24].fetch_add(1)
    particles[old].position.x.fetch_max(1.5)
    bins[0].compare_exchange(old, 7)


@um.kernel(block_size=64)
def block_sum(values: Buffer[Float], sums: Buffer[Float]):
    t = um.thread_id().x
    tile = um.shared(Float, 64)
    tile[t] = values[dispatch_id().x]
    for half in (32, 16, 8, 4, 2, 1):
        um.barrier()
        if t < half:
            tile[t] += tile[t + half]
    if t == 0:
        sums[um.block_id().x] = tile[0]


@um.kernel
def warps(values: Buffer[um.Float2], masks: Buffer[um.ULong]):
    i = dispatch_id().x
    v = values[i]
    values[i] = um.warp_sum(v) + um.warp_shuffle_xor(v, 1)
    masks[i] = um.warp_ballot(v.x > 0) ^ um.warp_match(um.lane_id() % 3)


@um.kernel
def hash(values: Buffer[um.ULong]):
    i = dispatch_id().x
    h = values[i]
    h = (h ^ h >> 33) * 0xFF51_AFD7_ED55_8CCD
    low = UInt(h).rotate_left(5).extract_bits(3, 9).saturating_add(h.count_ones())
    values[i] = h.widening_mul(h)[1] + um.ULong(low)


@um.kernel
def shade(normals: Buffer[Float3], light: Float3, out: Buffer[UInt]):
    i = dispatch_id().x
    n = normals[i].normalize()
    bent = light.refract(n, 0.75).cross(light.reflect(n))
    colour = bent.clamp(0, 1).lerp(n.zyx, 0.25).smoothstep(0.1, 0.9)
    out[i] = um.pack_unorm4x8(um.select(n < 0, -colour, colour).extend(bent.length()))


@um.kernel
def deform(gradients: Buffer[um.Float3x3], points: Buffer[Float3], turn: um.FloatQuat):
    i = dispatch_id().x
    f = gradients[i]
    u, sigma, v = f.svd()
    gradients[i] = u @ um.Float3x3.from_diagonal(sigma.max(0.5)) @ v.transpose() * f.determinant()
    points[i] = turn.slerp(um.FloatQuat.IDENTITY, 0.5) * (f.inverse() @ points[i])


@um.kernel
def solve(systems: Buffer[um.Matrix[Float, 5, 5]], sides: Buffer[um.FixedArray[Float, 5]]):
    i = dispatch_id().x
    a = systems[i]
    sides[i] = a @ a.solve(sides[i])


@um.kernel
def descend(points: Buffer[um.Float2], rate: Float):
    i = dispatch_id().x
    p = points[i]
    slope = um.gradient(lambda q: (q.x * q.y).sin() + q.length(), p)
    _, change = um.jvp(to_srgb, p.x, 1)
    points[i] = p - rate * slope * change


@um.callable
def bounce(position: um.Mut[Float], speed: Float) -> tuple[Float, um.Bool]:
    if position >= 0:
        return speed, False
    position = -position
    return speed * -0.5, True


@um.kernel
def references(heights: Buffer[Float], speeds: Buffer[Float]):
    i = dispatch_id().x
    height = heights[i]
    speed, has_bounced = bounce(height, speeds[i])
    if has_bounced:
        heights[i] = height
        speeds[i] = speed


@um.kernel
def arrays(keys: Buffer[UInt], weights: um.FixedArray[Float, 4], out: Buffer[Float]):
    count = len(keys)
    sums = [0] * 8
    for j in range(count):
        key = keys[j]
        sums[key % 8] += weights[key >> 3] * [1.0, 2.0, 4.0][key % 3]
    out[0] = sums[dispatch_id().x]


@um.enum
class Shape:
    Nothing = 0

    class Ball:
        radius: Float

    class Brick:
        is_hollow: bool
        size: Float3
        density: um.Double


@um.kernel
def volumes(shapes: Buffer[Shape]):
    i = dispatch_id().x
    match shapes[i]:
        case Shape.Brick(size=size):
            volume = size.element_product()
        case _:
            volume = 0
    shapes[i] = Shape.Brick(volume > 1, volume, um.Double(volume))


@um.kernel
def textures(image: um.Image2d[um.Float4], slots: um.Bindless, samplers: Buffer[um.Sampler], out: Buffer[um.Float4]):
    i = dispatch_id().x
    chosen = samplers[i]
    uv = slots.buffer(um.Float2, i % 4)[i]
    near = image.sample(um.Sampler(um.Filter.Linear, um.Address.Repeat), uv)
    out[i] = near + slots.image(um.Float4, i).sample_level(chosen, uv, 1.5)


@um.resources
class Scene:
    particles: um.Soa[Particle]
    packed: um.Bytes
    scale: Float


@um.kernel
def groups(scene: Scene):
    i = dispatch_id().x
    p = scene.packed.load(Particle, i * 28)
    scene.particles[i].velocity = p.position * scene.scale
    scene.packed.store(um.UShort, i * 2, um.UShort(len(scene.particles)))


@um.kernel
def rays(scene: um.Accel, origins: Buffer[Float3], hits: Buffer[um.Hit]):
    i = dispatch_id().x
    ray = um.Ray(origins[i], (0, 0, 1))
    if scene.any_hit(ray, 1):
        return
    query = scene.query(ray, 0xFF)
    while query.proceed():
        if query.candidate().uv.x > 0.5:
            query.commit()
    hits[i] = query.hit()


@um.kernel
def messages(values: Buffer[um.Int]):
    value = values[dispatch_id().x]
    assert value != 3, f"{value:>4} is {Float(value):.2f}"
