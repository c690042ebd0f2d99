"""Translators and policies alike, as an appearance and the networks that guess states in it."""

from dataclasses import dataclass

from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike
from sim2real_env.perception.camera_photos import through_fixed
from sim2real_env.perception.coarse_to_fine import CoarseToFine
from sim2real_env.perception.frame_sources import FrameSource, Painted, Translated
from sim2real_env.perception.initialiser import new_initialiser, packed
from sim2real_env.perception.multiview import MultiView
from sim2real_env.perception.training import EstimatorTraining
from sim2real_env.policies import Policy, load_policy
from sim2real_env.progress import progress
from sim2real_env.render import Appearance
from sim2real_env.rig import Rig
from sim2real_env.rig.states import Unknown
from sim2real_env.stored import Tree, kind_of
from sim2real_env.training import Run, weights_of
from sim2real_env.translate import TextureTranslator, Translator, load_translator

_TUNING_STEPS = 150
_TUNING_RATE = 0.15  # of the rate of a first training, which would undo the network's precision


class _Tuning(EstimatorTraining):
    def rate(self, progress: float) -> float:
        return _TUNING_RATE * super().rate(progress)


@dataclass(frozen=True, eq=False)
class Estimators:
    """For one view."""

    rig: Rig
    appearance: Appearance
    by_unknown: dict[Unknown, CoarseToFine]
    look: str  # that they were trained on

    @classmethod
    def of(
        cls, rig: Rig, appearance: Appearance, weights: dict[Unknown, Tree], look: str
    ) -> "Estimators":
        networks = {}
        for unknown in sorted(weights):  # the joints first, since the arm hides objects
            network = new_initialiser(rig, unknown, appearance.backdrop, 0, weights[unknown])
            network.appearance, networks[unknown] = appearance, network
        return cls(rig, appearance, networks, look)

    def tuned(self) -> "Estimators":
        """Copies that were trained a little further, on frames of this view."""
        weights = {unknown: weights_of(each) for unknown, each in self.by_unknown.items()}
        copies = Estimators.of(self.rig, self.appearance, weights, self.look)
        source: FrameSource = (
            Translated(TextureTranslator(self.rig, self.appearance, {}))
            if self.look == "translated"
            else Painted(self.rig, self.appearance.backdrop, self.look == "randomised")
        )
        steps = _TUNING_STEPS // len(weights)
        with progress("learning the new view", {_Tuning.work: _TUNING_STEPS}):
            for network in copies.by_unknown.values():
                Run().train("learning the new view", _Tuning(network, source, steps, 0), steps)
        return copies


@dataclass(frozen=True, eq=False)
class Subject:
    original: TextureTranslator | Policy
    appearance: Appearance
    weights: dict[Unknown, Tree]  # none in a translator that was fitted on known states
    first: str  # the name of the file's first camera, which may be on the arm

    @property
    def rig(self) -> Rig:
        return self.original.rig

    def estimators(self, rig: Rig, appearance: Appearance) -> Estimators:
        look = self.original.record.get("look", "translated")
        return Estimators.of(rig, appearance, self.weights, look)

    def rebuilt(self, estimators: Estimators) -> TextureTranslator | Policy:
        """The same kind of thing as the original, for the view of `estimators`."""
        old, networks = self.original, estimators.by_unknown
        if isinstance(old, Policy):
            views = MultiView(networks[old.unknown], old.views.fixed)
            return Policy(old.task, views, dict(old.record))
        record = old.record | {"initialisers": {k: packed(each) for k, each in networks.items()}}
        return TextureTranslator(estimators.rig, estimators.appearance, record).through(self.first)


def open_subject(file: Translator | Policy | PathLike) -> Subject:
    if not isinstance(file, Translator | Policy):
        file = load_policy(file) if kind_of(file) == "policy" else load_translator(file)
    if isinstance(file, TextureTranslator):
        first = file.rig.camera_name
        file = file.through(through_fixed(file.rig, "Realigning").camera_name)
        weights = {k: v for k, v in file.record.get("initialisers", {}).items() if v}
        subject = Subject(file, file.appearance, weights, first)
    elif isinstance(file, Translator):
        raise Sim2RealError(
            "An unpaired method's network has learned one view as a whole, and cannot be "
            "realigned. Measure the camera with `sim2real calibrate`, and fit it again."
        )
    elif file.estimator.appearance is None:
        raise Sim2RealError(
            "This policy carries no textures to check a new pose with: it is from an earlier "
            "release, or has the paper's architecture, or was cloned without a default translator. "
            "Realign its translator, and train it again from that."
        )
    else:
        weights = {file.unknown: weights_of(file.estimator)}
        subject = Subject(file, file.estimator.appearance, weights, file.rig.camera_name)
    return subject
