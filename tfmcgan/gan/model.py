"""The Keras model that trains an operator against a critic (Song, Zhao and Ermon 2017)."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Self

import keras
import tensorflow as tf

from tfmcgan import noise
from tfmcgan.chain import Info, run_chain
from tfmcgan.config import ChainConfig
from tfmcgan.data import load_data
from tfmcgan.fitting import DataModel
from tfmcgan.gan.augmentation import augment
from tfmcgan.gan.critic import Critic
from tfmcgan.gan.layers import batch_statistics
from tfmcgan.gan.objective import Objective, damped, dependence, objective, rollout, spread_steps
from tfmcgan.gan.operators import Operator
from tfmcgan.gan.shampoo import Shampoo
from tfmcgan.gan.validation import FeatureDistance
from tfmcgan.noise import Seed

_VALIDATION_STEPS = 10
_FLOAT16_LOSS_SCALE = 256.0
_DEPENDENCE_WEIGHT = 0.02


def _cycled(x: tf.Tensor, count: Any, first: Any = 0) -> tf.Tensor:
    """`count` rows of `x` from row `first`, going round again if it is short."""
    return tf.gather(x, (first + tf.range(count)) % tf.shape(x)[0])


def _without_overflow(gradient: tf.Tensor | None) -> tf.Tensor | None:
    """One batch that is too much for float16 must not end the run."""
    return None if gradient is None else tf.where(tf.math.is_finite(gradient), gradient, 0.0)


def _copy(network: Any) -> Any:
    if network is None:
        return None
    if isinstance(network, keras.Model):
        return keras.models.clone_model(network, recursive=True)
    return type(network).from_config(network.get_config())


@keras.saving.register_keras_serializable("tfmcgan")
class ChainGAN(DataModel):
    """Equation 3 as a Keras model. Make one with `for_data`, then `compile` and `fit` it.

    Attributes:
        operator: the result, a Markov kernel. Its weights are a running average of those of `learner`.
        learner: the operator that the gradients move.
        critic: scores states, higher for those like the data.
    """

    def __init__(
        self,
        shape: Sequence[int],
        config: ChainConfig,
        seed: int = 0,
        encoder: Any = None,
        decoder: Any = None,
        critic: Any = None,
        **options: Any,
    ) -> None:
        super().__init__(**{"name": "chain_gan", "dtype": "float32", **options})
        self.shape, self.config, self.seed = tuple(shape), config, seed
        self._own = tuple(
            name
            for name, part in zip(("encoder", "decoder", "critic"), (encoder, decoder, critic), strict=True)
            if part is not None
        )
        self.learner = Operator(shape, config, encoder, decoder, seed, name="learner")
        self.operator = Operator(
            shape, config.replace(precision="float32"), _copy(encoder), _copy(decoder), seed
        )
        self.operator.set_weights(self.learner.get_weights())
        self.operator.trainable = False
        self.critic: Any = Critic(shape, config, critic, seed + 1)
        replicas = self.distribute_strategy.num_replicas_in_sync
        waiting = max(config.pool_size, config.pool_rows * replicas, 1)
        self.pool = self.add_weight((waiting, *shape), "zeros", trainable=False, name="pool")
        self._means = [keras.metrics.Mean(name) for name in ("loss", "wasserstein", "penalty")]
        self._distance = FeatureDistance(name="distance")
        self.built = True

    @classmethod
    def for_data(
        cls,
        data: Any,
        *,
        seed: int = 0,
        encoder: Any = None,
        decoder: Any = None,
        critic: Any = None,
        **settings: Any,
    ) -> Self:
        """A model sized and scaled for anything that `load_data` takes. `settings` are of `ChainConfig`."""
        data = load_data(data)
        config = ChainConfig.resolve(data.shape, len(data), **settings)
        model = cls(data.shape, config, seed, encoder, decoder, critic)
        # Out of Keras's sight, which would wrap the dict in one that JSON cannot write.
        object.__setattr__(model, "data_options", data.options)
        for operator in (model.learner, model.operator):
            operator.mean.assign(data.mean)
            operator.sd.assign(data.sd)
        model.pool.assign(model._from_noise(noise.row_seeds(noise.fold(seed, -1), model.pool.shape[0])))
        return model

    @property
    def batch_size(self) -> int:
        return self.config.batch_size * self.config.critic_updates

    @property
    def default_minutes(self) -> float:
        return self.config.default_minutes(self.shape)

    @property
    def metrics(self) -> list[keras.metrics.Metric]:
        return [*self._means, self._distance]

    def compile(self, optimizer: Any = None, critic_optimizer: Any = None, **options: Any) -> None:
        """With no arguments, the recipe's optimisers, and XLA unless several devices share the work."""
        config = self.config

        def resolved(given: Any, name: str) -> Any:
            if given is not None:
                return keras.optimizers.get(given)
            if config.optimizer == "adam":
                return keras.optimizers.Adam(config.learning_rate, config.beta_1, config.beta_2, name=name)
            return Shampoo(config.learning_rate, config.beta_2, full_steps=config.full_steps, name=name)

        for_operator, for_critic = resolved(optimizer, "operator"), resolved(critic_optimizer, "critic")
        if optimizer is not None and (critic_optimizer is None or for_critic is for_operator):
            for_critic = for_operator.from_config(for_operator.get_config() | {"name": "critic"})
        critic_weights = {id(weight) for weight in self.critic.trainable_variables}
        # The stock callbacks reach both learning rates through this, and only one through two attributes.
        both = keras.optimizers.MultiOptimizer(
            lambda weight: for_critic if id(weight) in critic_weights else for_operator
        )
        options.setdefault("jit_compile", not tf.distribute.has_strategy() and not options.get("run_eagerly"))
        super().compile(both, auto_scale_loss=False, **options)
        # Loading a checkpoint into an unbuilt optimiser would drop its state.
        both.build([*self.learner.trainable_variables, *self.critic.trainable_variables])

    def call(self, x: tf.Tensor, seed: Seed) -> tf.Tensor:
        return self.operator(x, seed)

    def serving_signatures(self) -> dict[str, Any]:
        return self.operator.serving_signatures()

    def _from_noise(self, seed: Seed) -> tf.Tensor:
        return self.learner.standardise(self.learner.start(seed))

    def _real(self, batch: Any) -> tf.Tensor:
        return self.learner.standardise(self.examples(batch))

    def _fakes(self, real: tf.Tensor, seed: Seed) -> tuple[tf.Tensor, tf.Tensor]:
        """The two kinds of fake in Equation 3, then chains from the pool. Also a step's `dependence`."""
        config = self.config
        start_seed, data_seed, step_seed = noise.split(seed, 3)
        perturbation = config.data_noise_sd * noise.normal(
            noise.row_seeds(data_seed, config.data_rows), self.shape
        )
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        starts = [
            self._from_noise(noise.row_seeds(start_seed, config.noise_rows)),
            _cycled(real, config.data_rows) + perturbation,
            _cycled(self.pool, config.pool_rows, replica * config.pool_rows),
        ]
        steps = [
            *spread_steps(config.noise_rows, config.noise_steps),
            *spread_steps(config.data_rows, config.data_steps),
            *spread_steps(config.pool_rows, config.data_steps),
        ]
        coded: list[tuple[tf.Tensor, tf.Tensor]] = []

        def kernel(x: tf.Tensor, seed: Seed) -> tuple[tf.Tensor, Info]:
            moved, code = self.learner.step(damped(x, config.feedback), seed, training=True)
            coded.append((x, code))
            return moved, Info()

        steps = [1] * len(steps) if config.one_shot else steps
        fake = rollout(kernel, tf.concat(starts, 0), steps, noise.row_seeds(step_seed, len(steps)))
        limited = config.dependence_limit and not config.one_shot
        return fake, dependence(*coded[0]) if limited else tf.zeros(())

    def _refill_pool(self, fake: tf.Tensor) -> None:
        """The chains that have just moved go to the back of the queue."""
        config = self.config
        if not config.pool_rows:
            return
        source = fake[-config.pool_rows :] if config.pool_size else fake[: config.noise_rows]
        moved = tf.distribute.get_replica_context().all_gather(_cycled(source, config.pool_rows), 0)
        self.pool.assign(tf.concat([self.pool[tf.shape(moved)[0] :], moved], 0))

    def _objective(self, real: tf.Tensor, fake: tf.Tensor, seed: Seed) -> Objective:
        config = self.config
        penalty_seed, *seeds = noise.split(seed, 3)
        if self.learner.is_image:
            # A bright background would swamp the critic's first layer, and augmentation fills in with zero.
            real, fake = (x - self.learner.background for x in (real, fake))
        if config.augment:
            real, fake = (
                augment(x, noise.row_seeds(x_seed, tf.shape(x)[0]))
                for x, x_seed in zip((real, fake), seeds, strict=True)
            )
        return objective(
            functools.partial(self.critic, training=True),
            real,
            fake,
            noise.row_seeds(penalty_seed, config.penalty_rows),
            penalty_weight=config.penalty_weight,
            slope=config.penalty_slope,
            precise_critic=self.critic.in_float32,
        )

    def _update(self, real: tf.Tensor, seed: Seed, operator_too: bool) -> Objective:
        """Move the critic down its loss, and the operator up it, from one backward pass."""
        config = self.config
        fake_seed, objective_seed = noise.split(seed)
        scale = _FLOAT16_LOSS_SCALE if config.precision == "mixed_float16" else 1.0
        # The optimisers sum gradients over the replicas.
        unscale = 1 / (scale * self.distribute_strategy.num_replicas_in_sync)
        with tf.GradientTape() as tape:
            with batch_statistics() as measured:
                fake, memory = self._fakes(real, fake_seed)
            terms = self._objective(real, fake, objective_seed)
            # The critic flattens as the samples improve, and a fixed weight would then drown it out.
            steepness = tf.stop_gradient(config.penalty_slope + tf.sqrt(terms.penalty))
            # Pushed to zero, the code would follow only the decoder's flaws, and the classes lose balance.
            excess = tf.nn.relu(memory - config.dependence_limit)
            loss = scale * (terms.critic_loss - _DEPENDENCE_WEIGHT * steepness * excess)
        weights: list[Any] = [
            self.learner.trainable_variables if operator_too else [],
            self.critic.trainable_variables,
        ]
        gradients = tape.gradient(loss, weights)
        if scale > 1:
            gradients = tf.nest.map_structure(_without_overflow, gradients)
        for optimizer, sign, moved, slopes in zip(
            self.optimizer.optimizers, (-1, 1), weights, gradients, strict=True
        ):
            # An encoder that is ignored has no gradient.
            if pairs := [
                (sign * unscale * g, w) for g, w in zip(slopes, moved, strict=True) if g is not None
            ]:
                optimizer.apply_gradients(pairs)
        for layer, statistics in measured.items():
            layer.store(*statistics)
        self._refill_pool(fake)
        return terms

    def _average(self, iteration: tf.Tensor) -> None:
        # A short memory at first lets the average forget the initial weights.
        done = tf.cast(iteration, tf.float32)
        decay = tf.minimum(float(self.config.average_decay), done / (done + 10))
        for average, latest in zip(self.operator.weights, self.learner.weights, strict=True):
            average.assign(latest + decay * (average - latest))

    def _seed(self, index: Any) -> Seed:
        """It depends on `index` alone, so that a resumed run draws what an unbroken one would."""
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        return noise.fold(noise.fold(self.seed, index), replica)

    def get_metrics_result(self) -> dict[str, tf.Tensor]:
        """Only what has been measured: the losses in training, and the distance in evaluation."""
        return self._test_logs() if self._distance.count.numpy() else self._train_logs()

    def _train_logs(self) -> dict[str, tf.Tensor]:
        return {mean.name: mean.result() for mean in self._means}

    def _test_logs(self) -> dict[str, tf.Tensor]:
        # As `val_loss`, it is what the stock callbacks monitor unless told otherwise.
        return {"loss": self._distance.result()}

    def train_step(self, batch: Any) -> dict[str, tf.Tensor]:
        real, updates = self._real(batch), self.config.critic_updates
        iteration = tf.identity(self.optimizer.iterations)
        for index, seed in enumerate(noise.split(self._seed(iteration), updates)):
            rows = self.config.batch_size
            share = real if updates == 1 else _cycled(real, rows, index * rows)
            terms = self._update(share, seed, operator_too=index == updates - 1)
        self._average(iteration)
        self.optimizer.iterations.assign_add(1)
        for mean, value in zip(
            self._means, (terms.critic_loss, terms.wasserstein, terms.penalty), strict=True
        ):
            mean.update_state(value)
        return self._gatherable(self._train_logs())

    def test_step(self, batch: Any) -> dict[str, tf.Tensor]:
        """Compare the batch with as many chains from π⁰. Every evaluation uses the same noise."""
        real = self._real(batch)
        seen = tf.cast(self._distance.count, tf.int64)
        start_seed, step_seed = noise.split(noise.row_seeds(self._seed(-2 - seen), tf.shape(real)[0]))
        fake = run_chain(self.operator.move, self._from_noise(start_seed), _VALIDATION_STEPS, step_seed)
        self._distance.update_state(real, fake)
        return self._gatherable(self._test_logs())

    def get_config(self) -> dict[str, Any]:
        parts = {
            "encoder": self.learner.encoder,
            "decoder": self.learner.decoder,
            "critic": self.critic.network,
        }
        own = {name: keras.saving.serialize_keras_object(parts[name]) for name in self._own}
        return {
            "shape": list(self.shape),
            "seed": self.seed,
            "config": dataclasses.asdict(self.config),
            **own,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        parts = [
            keras.saving.deserialize_keras_object(config.get(name))
            for name in ("encoder", "decoder", "critic")
        ]
        return cls(config["shape"], ChainConfig(**config["config"]), config["seed"], *parts)

    def get_compile_config(self) -> dict[str, Any]:
        if not self.compiled:
            return {}
        optimizers = [keras.optimizers.serialize(optimizer) for optimizer in self.optimizer.optimizers]
        return {"optimizers": optimizers, "jit_compile": self.jit_compile}

    def compile_from_config(self, config: dict[str, Any]) -> None:
        self.compile(
            *map(keras.optimizers.deserialize, config["optimizers"]), jit_compile=config["jit_compile"]
        )
