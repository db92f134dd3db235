"""What makes two runs the same: their settings, the user's code, the data and the algorithm."""

import functools
import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from prl_keras.core.errors import UserError
from prl_keras.core.own_code import OwnCode
from prl_keras.settings.base import Settings
from prl_keras.settings.describe import PYTHON, describe
from prl_keras.settings.length import LENGTH_SETTINGS
from prl_keras.storage.folders import new_config


@dataclass(frozen=True)
class Identity:
    """A run as it was planned. It travels with the run, so that what is stored is what was asked for.

    Attributes:
        schema: The class of its settings.
        settings: The settings as JSON.
        data: The data's `name` and `fingerprint`, and how it was read.
        algorithm_version: Rises whenever the same settings would give other results.
        code: The user's files and values behind the hashes in `settings`.
    """

    schema: type[Settings]
    settings: Mapping[str, Any]
    data: Mapping[str, Any]
    algorithm_version: int
    code: OwnCode

    @classmethod
    def of(
        cls, settings: Settings, data: Mapping[str, Any], version: int = 1, code: OwnCode | None = None, **own_code: Any
    ) -> Self:
        """Return the identity of a run, with the user's code as it is now.

        Args:
            settings: The run's.
            data: The facts about its data. Their `version` says whether reading has changed for it.
            version: The algorithm version of these settings, leaving the data aside.
            code: Hashes the user's objects. Runs that are planned together may share one.
            **own_code: Code of the user's that no setting holds, such as that of a new control.
        """
        code = OwnCode() if code is None else code
        described = describe({**dict(settings), **own_code}, code)
        return cls(type(settings), described, data, version + data.get("version", 1) - 1, code)

    @functools.cached_property
    def _essential(self) -> dict[str, Any]:
        return self.schema.essential(self.settings, self.data)

    def _hash_of(self, settings: Mapping[str, Any]) -> str:
        facts = [self.schema.kind, settings, self.data["fingerprint"], self.algorithm_version]
        return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:12]

    @functools.cached_property
    def hash(self) -> str:
        """Twelve characters that stand for the identity in a folder's name."""
        return self._hash_of(self._essential)

    @property
    def hash_without_length(self) -> str:
        """Like `hash`, but the same for runs that differ only in how long they train."""
        return self._hash_of({name: value for name, value in self._essential.items() if name not in LENGTH_SETTINGS})

    def is_longer_than(self, config: Mapping[str, Any]) -> bool:
        """Return whether a stored run, given by its config, is this one but for a shorter training."""
        ours, theirs = (self.schema.length(settings, self.data) for settings in (self.settings, config["settings"]))
        if ours is None or theirs is None or theirs >= ours:
            return False
        lengthened = {
            **config["settings"],
            **{name: self.settings[name] for name in LENGTH_SETTINGS if name in self.settings},
        }
        return not self.differences({**config, "settings": lengthened})

    def config(self) -> dict[str, Any]:
        """Return what the run's `config.json` holds."""
        return new_config(self.schema.kind, self.algorithm_version, settings=self.settings, data=self.data)

    def differences(self, config: Mapping[str, Any]) -> list[str]:
        """Return in words what a stored run, given by its config, has that this one doesn't."""
        stored = config["settings"]
        theirs, ours = self.schema.essential(stored, self.data), self._essential
        names = {name for name in {*theirs, *ours} if theirs.get(name) != ours.get(name)}
        found = []
        their_length = self.schema.length(stored, self.data)
        if their_length is not None and names & set(LENGTH_SETTINGS):
            names -= set(LENGTH_SETTINGS)
            found.append(f"epochs = {stored['epochs']}" if stored.get("epochs") else f"steps = {their_length}")
        found += [
            _other_setting(name, stored.get(name), self.settings.get(name), config["format_version"])
            for name in sorted(names)
        ]
        if config["data"]["fingerprint"] != self.data["fingerprint"]:
            found.append(f"other data: {config['data']['name']}, as it was read then")
        elif config["data"].get("names", self.data.get("names")) != self.data.get("names"):
            found.append("the same stimuli under other file names")
        if config["algorithm_version"] != self.algorithm_version:
            found.append(
                f"algorithm version {config['algorithm_version']}, where these settings now have "
                f"{self.algorithm_version} (the changelog says why)"
            )
        return found

    def check_unchanged(self, fingerprint: str) -> None:
        """Refuse to go on with other data or code than was planned, which would unpair a run from its controls.

        Args:
            fingerprint: That of the data as it is now.

        Raises:
            UserError: If the data or one of the user's files has changed.
        """
        self.code.check_files()
        if fingerprint != self.data["fingerprint"]:
            raise UserError(
                f"The data, {self.data['name']}, changed after the run was planned. Repeat the command to train "
                "on it as it is now."
            )


def _other_setting(name: str, theirs: Any, ours: Any, format_version: int) -> str:
    is_python = f'"{PYTHON}":' in json.dumps(theirs)
    if not is_python or _without_hashes(theirs) != _without_hashes(ours):
        return f"{name} = {_without_hashes(theirs)!r}"
    if format_version == 1:
        return f"a Python object in {name}, of which format 1 stored too little to tell whether it has changed"
    return f"another version of the Python object in {name} (prl.code_version declares an edit harmless)"


def _without_hashes(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_hashes(item) for key, item in value.items() if key != "hash"}
    return [_without_hashes(item) for item in value] if isinstance(value, list) else value
