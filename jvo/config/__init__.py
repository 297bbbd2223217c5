"""Configs: reading YAML files and overrides, checking them against dataclasses, finding what they name."""
