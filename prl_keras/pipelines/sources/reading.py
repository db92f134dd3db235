"""What a reading is, and the notes that it keeps on each stimulus."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from prl_keras.core.errors import UserError

__all__ = ["Reading"]

#: What reading did to one stimulus. A field that doesn't apply is zero.
NOTE = np.dtype(
    [
        ("cut", "<f4"),  # the share of the content that was cropped or cut away
        ("mixed", "<f4"),  # the share that was lost by turning it grey or mono
        ("filtered", "<f4"),  # the share of a sound's power that is too high for the sample rate
        ("padding", "<f4"),  # the share of a picture's stimulus that is padding
        ("brightest", "<f4"),  # the brightest visible pixel, if the file has integers of 16 bits or more
        ("other_aspect", "?"),  # the picture's aspect is not exactly the stimulus's
        ("transparent", "?"),
        ("uniform", "?"),  # the picture is of one grey, before any padding
        ("more_frames", "?"),  # the file has further frames or pages
    ]
)


def new_note(**fields: Any) -> np.ndarray:
    """Make a note on one stimulus.

    Args:
        **fields: Values for some fields of `NOTE`.

    Returns:
        The note, in which all other fields are zero.
    """
    note = np.zeros((), NOTE)
    for name, value in fields.items():
        note[name] = value
    return note


def check_switch(name: str, value: Any) -> None:
    """Refuse a setting such as `mono="no"`, which would count as true.

    Args:
        name: The setting.
        value: Its value.

    Raises:
        UserError: Unless it is true, false or left open.
    """
    if not isinstance(value, bool | np.bool_ | None):
        raise UserError(f"{name} must be true or false. Received: {name}={value!r}.")


def as_float(values: np.ndarray) -> np.ndarray:
    """Convert stored stimuli to what a model gets.

    Args:
        values: Floats, or unsigned integers whose full range stands for [0, 1].

    Returns:
        The values as float32.
    """
    if values.dtype.kind == "u":
        return values.astype(np.float32) / np.float32(np.iinfo(values.dtype).max)
    return values.astype(np.float32, copy=False)


@dataclass(frozen=True)
class Reading:
    """How a source's stimuli were read. `str(reading)` says it in a sentence.

    Pictures have a `PictureReading` and recordings a `SoundReading`, which can read any further file in
    the same way. This class itself stands for other arrays, such as vectors.
    """

    kind: ClassVar[str] = "arrays"

    def __str__(self) -> str:
        return "The stimuli were given as arrays."

    def as_json(self) -> dict[str, Any]:
        """Describe the reading for `config.json`.

        Returns:
            Its `kind`, its fields, and its `sentence`.
        """
        fields = {name: list(value) if isinstance(value, tuple) else value for name, value in asdict(self).items()}
        return {"kind": self.kind, **fields, "sentence": str(self)}

    @staticmethod
    def from_json(described: dict[str, Any]) -> "Reading":
        """Restore a reading.

        Args:
            described: What `as_json` gave.

        Returns:
            A reading that equals the described one.
        """
        kinds = {Reading.kind: Reading} | {each.kind: each for each in Reading.__subclasses__()}
        fields = {name: tuple(value) if isinstance(value, list) else value for name, value in described.items()}
        del fields["kind"], fields["sentence"]
        return kinds[described["kind"]](**fields)

    def read(self, file: str | Path) -> np.ndarray:
        """Read one more file in this way.

        Args:
            file: A picture or a recording, whichever this reading is for.

        Returns:
            The stimulus as float32, in the shape of the source's own.

        Raises:
            UserError: If the file can't be read.
        """
        try:
            stimulus, _ = self.decode(Path(file).expanduser())
        except Exception as error:  # decoders raise anything on a damaged file
            raise UserError(f"{file} can't be used: {str(error).rstrip('.')}.") from error
        return as_float(stimulus)

    def decode(self, file: Path) -> tuple[np.ndarray, np.ndarray]:
        """Read a file for the cache.

        Args:
            file: A picture or a recording.

        Returns:
            The stimulus as it is stored, and a `NOTE` on it.

        Raises:
            UserError: With a reason that can follow the file's name.
        """
        raise UserError("the stimuli are neither pictures nor recordings, so no file can be read like them")
