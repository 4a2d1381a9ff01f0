"""Where the examples find the course data."""

import os
import sys
from pathlib import Path

SOURCES = {
    "cheetah": "UC San Diego's ECE 271A; a copy is in github.com/reyasadhu/ECE271A",
    "cat_grass": "Purdue's ECE 595; a copy is in github.com/RuijieSong/ECE595ML",
    "gaussian_pairs": "Minnesota's CSCI 5521; a copy is in github.com/whit0759/csci5521",
    "faces": "Minnesota's CSCI 5521; a copy is in github.com/whit0759/csci5521",
    "covid": "Italy's Protezione Civile; a copy is in github.com/yamunasoftware/Covidgression",
}


def folder(name: str) -> Path:
    root = os.environ.get("BAYESDECISION_DATA")
    if not root or not Path(root, name).is_dir():
        sys.exit(
            f"This example needs the data set '{name}', from {SOURCES[name]}.\n"
            f"Put its files in a folder '{name}', and set BAYESDECISION_DATA to the folder above "
            "it. docs/course_data.md lists the files."
        )
    return Path(root, name)
