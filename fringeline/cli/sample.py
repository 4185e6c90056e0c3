"""Write simulated files to practise on."""

from pathlib import Path
from typing import Literal

from fringeline.common.atomic import drafting, publish
from fringeline.common.errors import FringelineError


def sample(name: Literal["cell", "plate", "mirror", "coating"], /) -> None:
    """Write the files of a simulated experiment to a new folder of that name, for the guides.

    Parameters
    ----------
    name
        Holograms of a cell or of a bending plate, phase steps of a mirror, or the OCT spectra of a
        coating with those that calibrate them.
    """
    import numpy as np
    import tifffile

    from fringeline.simulate.samples import SAMPLES

    if (folder := Path(name)).exists():
        raise FringelineError(f"{folder} exists. Delete it, or work in another folder.")
    made = SAMPLES[name](np.random.default_rng(0))
    with drafting(folder) as draft:
        draft.mkdir()
        for file, frames in made.files.items():
            if file.endswith(".tif"):
                tifffile.imwrite(draft / file, frames, photometric="minisblack")
            else:
                np.save(draft / file, frames)
        publish(draft, folder, overwrite=False)
    print(f"Wrote {', '.join(made.files)} to the folder {folder}.\n{made.truth}")
