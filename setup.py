"""Gives pip the metadata that ROS keeps in package.xml. The rest is in pyproject.toml."""

from pathlib import Path
from xml.etree import ElementTree as ET

from setuptools import setup

package = ET.parse(Path(__file__).with_name("package.xml"))
setup(
    version=package.findtext("version"),
    description=package.findtext("description"),
    maintainer=package.findtext("maintainer"),
    maintainer_email=package.find("maintainer").get("email"),
    license_expression=package.findtext("license"),
)
