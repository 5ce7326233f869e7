"""The inference stage: trained networks behind NumPy arrays. It keeps nothing from one question to the next.

Pictures are (S, S, 3) uint8 as `Window.picture` makes them, and a lens is `Window.lens`.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from endo_pose_nav.config import CuesConfig, NetworksConfig
from endo_pose_nav.errors import one_line
from endo_pose_nav.geometry.poses import Array
from endo_pose_nav.networks import lie
from endo_pose_nav.networks.daapnet import Daapnet
from endo_pose_nav.networks.devices import choose_device, place
from endo_pose_nav.networks.lens import typical
from endo_pose_nav.networks.pose_net import Motion
from endo_pose_nav.networks.prism import Prism
from endo_pose_nav.networks.questions import Arrays, NoAnswerError
from endo_pose_nav.networks.weights import Network, fingerprint, load_weights


class Runtime:
    """PRISM if the depth cue is on, and DaAPNet if its cue is."""

    def __init__(self, config: NetworksConfig, cues: CuesConfig) -> None:
        self.device = choose_device(config.device)
        self.fingerprints: dict[str, str] = {}
        self._folder = Path(config.weights) if config.weights else None
        self._pixels: Arrays = {}
        self._answers: dict[str, Callable[..., Arrays]] = {"pixels": lambda: self._pixels}
        if cues.depth:
            self._prism = self._loaded(Prism, "depth")
            self._answers |= {"depth": self._depth, "step": self._step}
        if cues.daapnet:
            self._daapnet = self._loaded(Daapnet, "daapnet")
            self._answers |= {"offset": self._offset}

    def answer(self, question: str, given: Arrays) -> Arrays:
        """`pixels` gives the side of the pictures for each cue. The other questions are the methods of their names."""
        if question not in self._answers:
            raise NoAnswerError(f"The network that gives the {question} is switched off.")
        try:
            with torch.inference_mode():
                answers = self._answers[question](**given)
        except RuntimeError as error:  # all that CUDA raises
            raise NoAnswerError(f"The networks failed on {self.device}: {one_line(error)[:200]}") from None
        if not all(np.isfinite(x).all() for x in answers.values()):
            raise NoAnswerError(f"The networks gave a {question} that is not finite.")
        return answers

    def warm_up(self) -> None:
        """The first answers take many times longer than the rest."""
        for question, cue in (("depth", "depth"), ("step", "depth"), ("offset", "daapnet")):
            if cue in self._pixels:
                side = int(self._pixels[cue][0])
                pair = {"depth": np.ones((side, side), np.float32), "lens": np.array([1.0, 1, 0, 0, 0])}
                pictures = np.ones((1 if question == "depth" else 2, side, side, 3), np.uint8)
                self.answer(question, {"pictures": pictures} | ({} if question == "depth" else pair))

    def _depth(self, pictures: Array) -> Arrays:
        """For n pictures: `depths` (n, S, S) along z, each of unknown scale."""
        return {"depths": self._prism(self._images(pictures))[0][:, 0].cpu().numpy()}

    def _step(self, pictures: Array, depth: Array, lens: Array) -> Arrays:
        """For two frames and the first's depth: `second_from_first` (4, 4), in the depth's unit."""
        known = self._tensor(depth)[None, None]
        first, second = self._images(pictures).chunk(2)
        return _transform(self._prism.motion(first, second, known, self._tensor(lens)[None]), known)

    def _offset(self, pictures: Array, depth: Array, lens: Array) -> Arrays:
        """The same for a virtual and a real picture; and the attention `masks` (2, S, S) on them."""
        known = self._tensor(depth)[None, None]
        found = self._daapnet(*self._images(pictures).chunk(2), self._tensor(lens)[None], known)
        return _transform(found.motion, known) | {"masks": found.masks[0].cpu().numpy()}

    def _loaded(self, kind: type[Network], cue: str) -> Network:
        network = load_weights(kind, self._folder)
        self._pixels[cue], self.fingerprints[cue] = np.array([network.design.side]), fingerprint(network)
        for module in list(network.modules()):
            if isinstance(module, nn.Sequential) and isinstance(module[-1], nn.BatchNorm2d):
                module[0], module[1] = fuse_conv_bn_eval(*module), nn.Identity()  # type: ignore[arg-type]
        place(network, self.device)
        return network

    def _tensor(self, values: Array) -> Tensor:
        return torch.from_numpy(np.array(values, np.float32, order="C")).to(self.device)

    def _images(self, pictures: Array) -> Tensor:
        return self._tensor(pictures.transpose(0, 3, 1, 2)) / 255


def _transform(motion: Motion, depth: Tensor) -> Arrays:
    vector = lie.in_units(motion.vector, typical(depth, (depth > 0).float()))
    return {"second_from_first": lie.exp(vector.cpu().double())[0].numpy()}
