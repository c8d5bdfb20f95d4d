import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy import linalg

from tfmcgan import Critic, Operator, noise
from tfmcgan.config import ChainConfig
from tfmcgan.errors import UserError
from tfmcgan.gan.augmentation import augment
from tfmcgan.gan.layers import Down, Normalise, Up, batch_statistics
from tfmcgan.gan.shampoo import Shampoo, inverse_root
from tfmcgan.gan.validation import FeatureDistance


def random(*shape, seed=0):
    return np.random.default_rng(seed).uniform(size=shape).astype(np.float32)


@pytest.mark.parametrize("make", [lambda: Down(5), lambda: Down(5, 4), lambda: Up(1), lambda: Up(5)])
def test_the_matrix_form_equals_the_stock_convolution(make):
    layer, x = make(), random(2, 8, 12, 3)
    layer(x)
    layer.bias.assign(random(layer.filters))
    np.testing.assert_allclose(layer(x, training=True), layer(x, training=False), atol=1e-5)


def test_later_steps_share_the_first_steps_statistics():
    layer = Normalise(learned=False)
    with batch_statistics() as measured:
        first, later = layer(tf.constant([[1.0], [5.0]])), layer(tf.constant([[7.0]]))
    layer.store(*measured[layer])
    np.testing.assert_allclose(first, [[-1], [1]], atol=1e-4)
    np.testing.assert_allclose([later, layer(tf.constant([[7.0]]))], [[[2]]] * 2, atol=1e-4)


@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        ((31, 45, 3), {"arch": "mlp", "hidden": 8}),
        ((31, 45, 3), {"arch": "conv"}),
        ((31, 45, 1), {"arch": "dcgan"}),
        ((1, 3, 1), {"arch": "dcgan"}),
        ((64, 64, 3), {"arch": "deep", "shortcuts": True}),
        ((3,), {}),
    ],
)
def test_a_row_moves_the_same_alone_as_in_a_batch(shape, settings):
    config = ChainConfig.resolve(shape, **settings)
    operator, x, seed = Operator(shape, config), random(6, *shape), noise.row_seeds(0, 6)
    together = operator(x, seed)
    assert together.shape == x.shape
    np.testing.assert_allclose(operator(x[4:5], seed[4:5]), together[4:5], atol=1e-5)
    np.testing.assert_allclose(operator.step(x, seed, training=True).state, together, atol=1e-5)
    assert not np.allclose(operator(x, noise.row_seeds(1, 6)), together)
    assert Critic(shape, config)(x, training=True).shape == (6,)


@pytest.mark.parametrize(("arch", "dense", "transposed"), [("mlp", 2, 0), ("conv", 1, 1), ("dcgan", 2, 2)])
def test_decoders_have_the_papers_layers(arch, dense, transposed):
    layers = Operator((28, 28, 1), ChainConfig.resolve(arch=arch)).decoder.layers
    kinds = (keras.layers.Dense, keras.layers.Conv2DTranspose)
    assert [sum(isinstance(layer, kind) for layer in layers) for kind in kinds] == [dense, transposed]


def test_the_encoder_s_width_leaves_the_decoder_alone():
    operator = Operator((28, 28, 1), ChainConfig.resolve(arch="dcgan", encoder_width=0.25))
    widths = [
        [layer.kernel.shape[-1] for layer in network.layers if hasattr(layer, "kernel")]
        for network in (operator.encoder, operator.decoder)
    ]
    assert widths == [[4, 8, 64, 32], [256, 7 * 7 * 32, 32, 16]]


def test_networks_that_do_not_fit_are_named():
    with pytest.raises(UserError, match=r"decoder gives states of shape \(5,\)"):
        Operator((3,), decoder=keras.layers.Dense(5))
    with pytest.raises(UserError, match="one score for each state"):
        Critic((3,), network=keras.layers.Dense(2))
    with pytest.raises(UserError, match="encoder cannot take"):
        Operator((3,), encoder=keras.layers.Conv2D(2, 2))


def test_augmentation_moves_a_dot_by_up_to_an_eighth_or_hides_it():
    images = np.zeros((2000, 16, 24, 1), np.float32)
    images[:, 8, 12] = 1
    rows, down, across, _ = np.nonzero(augment(tf.constant(images), noise.row_seeds(0, 2000)))
    assert (set(down - 8), set(across - 12)) == (set(range(-2, 3)), set(range(-3, 4)))
    # Half of the images are cut, each over a ninth of its area.
    assert abs(1 - len(rows) / 2000 - 1 / 18) < 4 * (1 / 18 * 17 / 18 / 2000) ** 0.5


@pytest.mark.parametrize("power", [-0.25, -0.5])
@pytest.mark.parametrize("rank", [1, 10, 400])
def test_the_inverse_root_matches_scipy(rank, power):
    rows = random(rank, 100)
    statistics = rows.T @ rows
    damped = statistics / np.trace(statistics) * 100 + 0.03 * np.eye(100)
    expected = linalg.fractional_matrix_power(damped, power)
    np.testing.assert_allclose(
        inverse_root(tf.constant(statistics), power == -0.25), expected / np.trace(expected) * 100, atol=0.01
    )


def test_shampoo_beats_rmsprop_on_correlated_inputs():
    inputs = tf.constant(random(200, 30) + 0.5)
    targets = inputs @ (random(30, 20, seed=1) - 0.5)

    def final_loss(optimizer):
        weights = keras.Variable(np.zeros((30, 20), np.float32))
        optimizer.build([weights])

        @tf.function(jit_compile=True)
        def step():
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean((inputs @ weights - targets) ** 2)
            optimizer.apply(tape.gradient(loss, [weights]), [weights])
            return loss

        return [float(step()) for _ in range(200)][-1]

    assert final_loss(Shampoo(0.003)) < 0.5 * final_loss(keras.optimizers.RMSprop(0.003, rho=0.99))


def test_the_validation_distance_sees_blur():
    real, other = random(500, 12, 12, 1), random(500, 12, 12, 1, seed=1)
    same = float(FeatureDistance()(real, other))
    blurred = float(FeatureDistance()(real, (other + np.roll(other, 1, 1)) / 2))
    # Sampling alone gives about 3 / n.
    assert same < 6 / 500
    assert blurred > 10 * same
