"""Python's jsonschema judges the published schema, on the built-ins and the samples' specs."""

import json
import sys
import unittest
from pathlib import Path

try:
    import jsonschema
    import yaml
except ImportError:
    print("needs jsonschema and PyYAML: run scripts/judges.sh")
    sys.exit(77)

ROOT = Path(__file__).resolve().parents[2]
SCHEMA = json.loads((ROOT / "probes/spec.schema.json").read_text())
Validator = jsonschema.validators.validator_for(SCHEMA)


def errors_in(text):
    return [error.message for error in Validator(SCHEMA).iter_errors(yaml.safe_load(text))]


class Schema(unittest.TestCase):
    def test_is_a_schema(self):
        Validator.check_schema(SCHEMA)

    def test_accepts_every_spec_that_ships(self):
        for folder in ("probes/builtin", "samples"):
            specs = sorted((ROOT / folder).rglob("*.yaml"))
            self.assertTrue(specs, folder)
            for spec in specs:
                with self.subTest(spec=spec.name):
                    self.assertEqual(errors_in(spec.read_text()), [])

    def test_rejects_mistakes(self):
        for probe in ("{at: lod}", "{at: load, level: block}", "{at: load, catpure: addr}", "{}"):
            with self.subTest(probe=probe):
                self.assertNotEqual(errors_in(f"probes: [{probe}]"), [])


if __name__ == "__main__":
    unittest.main()
