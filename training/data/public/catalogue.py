"""Where each public data set is published, and on which terms."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from curvelens.training.data.public import layouts

_RESEARCH = "Non-commercial research and education only."
_TORONTO = "https://www.cs.toronto.edu/~kriz"
_MARKET = "id=0B8-rUzbwVRk0c054eEozWG9COHM&resourcekey=0-8nyl7K9_x37HlQm34MmrYQ&export=download&confirm=t"
_IMAGENET = (
    "It is made from ImageNet, which its publisher gives only to those who sign in at image-net.org. "
    "Put its classes in train/, val/ and test/ under {folder}."
)


@dataclass(frozen=True)
class Download:
    """One published file, with the publisher's own checksum if it states one."""

    name: str
    url: str
    md5: str | None = None


@dataclass(frozen=True)
class PublicSet:
    """A public data set. `arrange` turns the unpacked downloads into the layout that training reads."""

    credit: str
    terms: str
    size: str = ""
    downloads: tuple[Download, ...] = ()
    arrange: Callable[[Path, Path], None] = field(default=partial(layouts.move_folder, "."))
    by_hand: str = ""


SETS = {
    "cifar10": PublicSet(
        "Krizhevsky 2009, University of Toronto.",
        "No licence is stated. The publisher asks that its report be cited.",
        "170 MB",
        (Download("cifar-10-binary.tar.gz", f"{_TORONTO}/cifar-10-binary.tar.gz", "c32a1d4ab5d03f1284b67883e8d87530"),),
        partial(layouts.cifar, "cifar-10-batches-bin", "batches.meta.txt", 1),
    ),
    "cifar100": PublicSet(
        "Krizhevsky 2009, University of Toronto.",
        "No licence is stated. The publisher asks that its report be cited.",
        "170 MB",
        (
            Download(
                "cifar-100-binary.tar.gz", f"{_TORONTO}/cifar-100-binary.tar.gz", "03b5dce01913d631647c71ecec9e9cb8"
            ),
        ),
        partial(layouts.cifar, "cifar-100-binary", "fine_label_names.txt", 2),
    ),
    "nih-malaria": PublicSet(
        "Courtesy of the U.S. National Library of Medicine; Rajaraman et al. 2018.",
        "No licence comes with the files. Credit the Library, and cite the paper.",
        "350 MB",
        (Download("cell_images.zip", "https://data.lhncbc.nlm.nih.gov/public/Malaria/cell_images.zip"),),
        partial(layouts.move_folder, "cell_images"),
    ),
    "market1501": PublicSet(
        "Zheng et al. 2015.",
        "Research only. It may not be redistributed. It shows passers-by, and so is personal data.",
        "150 MB",
        (Download("Market-1501-v15.09.15.zip", f"https://drive.usercontent.google.com/download?{_MARKET}"),),
        partial(layouts.move_folder, "Market-1501-v15.09.15"),
    ),
    "cub": PublicSet(
        "Wah et al. 2011, Caltech.",
        _RESEARCH,
        "1.2 GB",
        (
            Download(
                "CUB_200_2011.tgz",
                "https://data.caltech.edu/records/65de6-vp158/files/CUB_200_2011.tgz",
                "97eceeb196236b17998738112f37df78",
            ),
        ),
    ),
    "xlsa17": PublicSet(
        "Xian et al. 2018, Max Planck Institute for Informatics: features and splits of SUN, CUB, AWA1 and AWA2.",
        "For research, on the terms of each set that the features were made from.",
        "0.7 GB",
        (Download("xlsa17.zip", "https://datasets.d2.mpi-inf.mpg.de/xian/xlsa17.zip"),),
        partial(layouts.move_folder, "xlsa17/data"),
    ),
    "mnist": PublicSet(
        "LeCun, Cortes and Burges 1998, as the Common Visual Data Foundation hosts it.",
        "Creative Commons Attribution-ShareAlike 3.0.",
        "12 MB",
        tuple(
            Download(name, f"https://storage.googleapis.com/cvdf-datasets/mnist/{name}")
            for part in ("train", "t10k")
            for name in (f"{part}-images-idx3-ubyte.gz", f"{part}-labels-idx1-ubyte.gz")
        ),
        layouts.mnist,
    ),
    "miniimagenet": PublicSet("Vinyals et al. 2016; Ravi and Larochelle 2017.", _RESEARCH, by_hand=_IMAGENET),
    "tieredimagenet": PublicSet("Ren et al. 2018.", _RESEARCH, by_hand=_IMAGENET),
}
