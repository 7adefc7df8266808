"""Running an exported model in ONNX Runtime, as a consumer who has only the file would."""

import json

import numpy as np
import onnx
import onnxruntime
import pandas as pd
from sklearn.base import is_classifier

import weald


def metadata(exported):
    return {x.key.removeprefix("weald."): json.loads(x.value) for x in exported.metadata_props}


def feeds(exported, X):
    known, table = metadata(exported), pd.DataFrame(X)
    if all(column["kind"] == "number" for column in known["columns"]):
        return {"X": table.to_numpy(float)}
    found = {}
    for column, (_, values) in zip(known["columns"], table.items(), strict=True):
        if "levels" in column:
            values = values.astype(object).where(values.notna(), known["missing_text"])
        elif column["kind"] == "datetime":
            values = (values - pd.Timestamp(0)).dt.total_seconds()
        elif column["kind"] == "duration":
            values = values.dt.total_seconds()
        found[column["input"]] = values.to_numpy(object if "levels" in column else float)[:, None]
    return found


def start(exported):
    onnx.checker.check_model(exported, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(exported.SerializeToString(), options)


def run(exported, X):
    return start(exported).run(None, feeds(exported, X))


def assert_matches(model, X, deviation=1.0, **options):
    """Assert that the export answers as the model does, to 1e-9 of the target's deviation."""
    exported = weald.to_onnx(model, **options)
    found, expected = run(exported, X), model.predict(X)
    if not is_classifier(model):
        np.testing.assert_allclose(found[0], expected, 1e-14, 1e-9 * deviation, strict=True)
        return exported
    shares = model.predict_proba(X)
    shares, labels = (shares, expected.T) if expected.ndim > 1 else ([shares], [expected])
    for *theirs, label, share in zip(found[::2], found[1::2], labels, shares, strict=True):
        assert theirs[0].tolist() == label.tolist()
        np.testing.assert_allclose(theirs[1], share, 0, 1e-9, strict=True)
    return exported
