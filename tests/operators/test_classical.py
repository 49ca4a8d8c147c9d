"""ai.onnx.ml against ONNX Runtime: models that scikit-learn trains, and single nodes."""

import numpy as np
import onnx
import pytest
import skl2onnx
from onnx import helper, numpy_helper
from sklearn import ensemble, impute, linear_model, pipeline, preprocessing, svm, tree

from graphs import Graph, load, oracle
from libingot import IngotError

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((600, 5)).astype(np.float32)
TRAINING, UNSEEN = X[:300], X[300:]
TREND = TRAINING @ [1, -2, 0.5, 0, 1] + RANDOM.standard_normal(300)


def assert_same(got, wanted):
    assert list(got) == list(wanted)
    for name, array in wanted.items():
        if isinstance(array, list):  # ZipMap's.
            array = np.float32([list(row.values()) for row in array])
        if array.dtype.kind == "f":
            np.testing.assert_allclose(got[name], array, 1e-4, 2e-5, strict=True)
        else:
            np.testing.assert_array_equal(got[name], array, strict=True)


def agree_on(estimator, folder, x=UNSEEN):
    model = skl2onnx.to_onnx(estimator, x[:1]).SerializeToString()
    engine, wanted = load(model), oracle(model)({"X": x})
    engine.save(folder / "m.ingot")
    engine.export(folder / "m.onnx")
    onnx.checker.check_model(folder / "m.onnx", full_check=True)
    for each in (engine, load(model, optimize=0), load(folder / "m.ingot")):
        assert_same(each.run({"X": x}), wanted)


def name_of(estimator):
    return type(estimator).__name__


@pytest.mark.parametrize("labels", [[0, 1], ["no", "yes"], [3, 5, 8, 9], ["a", "b", "c"]], ids=str)
@pytest.mark.parametrize(
    "estimator",
    [
        tree.DecisionTreeClassifier(random_state=0),
        ensemble.RandomForestClassifier(9, random_state=0),
        ensemble.GradientBoostingClassifier(n_estimators=10, random_state=0),
        linear_model.LogisticRegression(),
        svm.LinearSVC(),
        svm.SVC(),
        svm.SVC(kernel="poly", coef0=1, probability=True, random_state=0),
    ],
    ids=name_of,
)
def test_classifiers(estimator, labels, tmp_path):
    y = np.array(labels)[TREND.argsort().argsort() * len(labels) // len(TREND)]
    agree_on(estimator.fit(TRAINING, y), tmp_path)


@pytest.mark.parametrize(
    "estimator",
    [
        ensemble.RandomForestRegressor(9, random_state=0),
        ensemble.GradientBoostingRegressor(n_estimators=10, random_state=0),
        linear_model.Ridge(),
        svm.SVR(),
        svm.SVR(kernel="sigmoid", gamma=0.01),
        svm.OneClassSVM(),
        pipeline.make_pipeline(
            preprocessing.StandardScaler(), preprocessing.Normalizer(), svm.SVR(kernel="linear")
        ),
    ],
    ids=name_of,
)
def test_regressors(estimator, tmp_path):
    agree_on(estimator.fit(TRAINING, TREND), tmp_path)


@pytest.mark.parametrize(
    "estimator", [tree.ExtraTreeRegressor(), linear_model.Ridge()], ids=name_of
)
def test_several_targets(estimator, tmp_path):
    agree_on(estimator.fit(TRAINING, np.c_[TREND, TREND**2]), tmp_path)


def test_missing_values(tmp_path):
    x = np.where(X > 1, np.nan, X)
    agree_on(impute.SimpleImputer().fit(x), tmp_path, x)


@pytest.mark.parametrize("encoder", [preprocessing.OneHotEncoder, preprocessing.OrdinalEncoder])
@pytest.mark.parametrize("x", [np.int64(X * 2), np.int64(X * 2).astype(str).astype(object)])
def test_categories(encoder, x, tmp_path):
    agree_on(encoder().fit(x), tmp_path, x)


def one_node(op, *arrays, version=3, **attributes):
    g = Graph()
    inputs = [g.input(*x.shape, dtype=x.dtype) for x in arrays]
    count = 2 if op.endswith("Classifier") else 1
    results = g.node(op, *inputs, outputs=count, domain="ai.onnx.ml", **attributes)
    model = g.proto(*np.atleast_1d(results))
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", version))
    return model.SerializeToString(), dict(zip(inputs, arrays, strict=True))


def agree(op, *arrays, **attributes):
    model, feeds = one_node(op, *arrays, **attributes)
    assert_same(load(model).run(feeds), oracle(model)(feeds))


def stumps(
    prefix, modes=("BRANCH_LEQ", "BRANCH_LEQ"), ids=(0, 1, 0, 0), weights=(0.1, 0.4, 0.2, 0.3)
):
    """Two trees, which test features 0 and 1."""
    return {
        "nodes_treeids": [0, 0, 0, 1, 1, 1],
        "nodes_nodeids": [0, 1, 2] * 2,
        "nodes_modes": [modes[0], "LEAF", "LEAF", modes[1], "LEAF", "LEAF"],
        "nodes_featureids": [0, 0, 0, 1, 0, 0],
        "nodes_values": [1.0] * 6,
        "nodes_truenodeids": [1, 0, 0] * 2,
        "nodes_falsenodeids": [2, 0, 0] * 2,
        "nodes_missing_value_tracks_true": [1, 0, 0, 0, 0, 0],
        f"{prefix}_treeids": [0, 0, 1, 1],
        f"{prefix}_nodeids": [1, 2, 1, 2],
        f"{prefix}_ids": list(ids),
        f"{prefix}_weights": list(weights),
    }


GRID = np.float32([[a, b, 0] for a in (0, 1, 2, np.nan) for b in (0, 1, 2, np.nan)])


@pytest.mark.parametrize("mode", ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"])
@pytest.mark.parametrize("how", ["SUM", "AVERAGE", "MIN", "MAX"])
def test_tree_modes(mode, how):
    trees = stumps("target", [f"BRANCH_{mode}"] * 2) | {"aggregate_function": how}
    # ONNX Runtime leaves out the base value of a target that no leaf reached, unlike the standard.
    agree("TreeEnsembleRegressor", GRID, n_targets=2, base_values=[1.0, 0.0], **trees)


@pytest.mark.parametrize("how", ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"])
def test_transforms(how):
    trees = stumps("class", ids=(0, 1, 2, 0)) | {"post_transform": how}
    bases = {"base_values": [0.1] * 3} if how == "PROBIT" else {}
    agree("TreeEnsembleClassifier", GRID, classlabels_int64s=[7, 8, 9], **trees, **bases)


@pytest.mark.parametrize(("how", "first"), [("NONE", 0.1), ("NONE", -0.6), ("LOGISTIC", -0.6)])
@pytest.mark.parametrize("bases", [{}, {"base_values": [0.05]}])
def test_two_classes_with_one_score(how, first, bases):
    trees = stumps("class", ids=[0] * 4, weights=(first, 0.4, 0.2, 0.3)) | bases
    agree("TreeEnsembleClassifier", GRID, classlabels_int64s=[0, 1], post_transform=how, **trees)


def test_a_label_is_the_likelier_class():
    """ONNX Runtime takes positive sums for probabilities here, and contradicts its own scores."""
    trees = stumps("class", ids=[0] * 4) | {"post_transform": "LOGISTIC"}
    model, feeds = one_node("TreeEnsembleClassifier", GRID, classlabels_int64s=[0, 1], **trees)
    labels, scores = load(model).run(feeds).values()
    assert scores[0, 1] == pytest.approx(1 / (1 + np.exp(-0.3)))
    np.testing.assert_array_equal(labels, scores.argmax(1))


WHOLE = np.int64([[1, -4, 0], [0, 0, 0], [7, 2, 1]])
WORDS = np.array(["b", "", "a", "z"], object)
CATEGORIES = {"cats_strings": ["a", "b"], "cats_int64s": [7, 1]}


@pytest.mark.parametrize(
    ("op", "arrays", "attributes"),
    [
        *[("Normalizer", [WHOLE], {"norm": norm}) for norm in ("MAX", "L1", "L2")],
        ("Normalizer", [X[0]], {"norm": "L2"}),
        ("Scaler", [WHOLE], {"offset": [0.5], "scale": [2.0]}),
        ("Binarizer", [X], {"threshold": 0.5}),
        ("Imputer", [WHOLE], {"imputed_value_int64s": [4, 5, 6], "replaced_value_int64": 1}),
        ("ArrayFeatureExtractor", [WORDS, np.int64([[3], [0]])], {}),
        ("FeatureVectorizer", [WHOLE, WHOLE, WHOLE], {"inputdimensions": [2, 5, 3]}),
        ("CategoryMapper", [WORDS], CATEGORIES | {"default_int64": 9, "default_string": "?"}),
        ("CategoryMapper", [WHOLE], CATEGORIES | {"default_int64": 9, "default_string": "?"}),
        ("LabelEncoder", [WORDS], {"version": 1, "classes_strings": ["a", "b"]}),
        ("LabelEncoder", [WHOLE], {"version": 1, "classes_strings": ["a", "b"]}),
        (
            "LabelEncoder",
            [-GRID],
            {"version": 4, "keys_floats": [0.0, np.nan], "values_strings": ["0", "?"]},
        ),
        ("OneHotEncoder", [X * 2], {"cats_int64s": [-1, 2, 0]}),
        ("LinearRegressor", [X[0]], {"coefficients": X[1].tolist()}),
        ("LinearRegressor", [X[:0]], {"coefficients": X[1].tolist()}),
        (
            "SVMRegressor",
            [X],
            {"coefficients": X[1].tolist(), "rho": [1.0], "kernel_params": [0.0] * 3},
        ),
    ],
)
def test_single_nodes(op, arrays, attributes):
    agree(op, *arrays, **attributes)


REGRESSOR = stumps("target") | {"n_targets": 2}
ENSEMBLE = {"version": 5, "n_targets": 1, "tree_roots": [0], "leaf_targetids": [0]}
ENSEMBLE |= {f"nodes_{side}nodeids": [0] for side in ("true", "false")} | {"nodes_featureids": [0]}
ENSEMBLE |= {f"nodes_{side}leafs": [1] for side in ("true", "false")}
ENSEMBLE |= dict.fromkeys(["nodes_splits", "leaf_weights"], numpy_helper.from_array(X[0, :1]))
ENSEMBLE |= {"nodes_modes": numpy_helper.from_array(np.uint8([0]))}
MACHINE = {"classlabels_ints": [0, 1], "vectors_per_class": [1, 1], "rho": [0.0]}
MACHINE |= {"coefficients": [1.0, -1.0], "support_vectors": [0.0] * 6}


@pytest.mark.parametrize(
    ("op", "attributes", "message"),
    [
        ("TreeEnsembleRegressor", REGRESSOR | {"nodes_truenodeids": [0] * 6}, "cycle"),
        ("TreeEnsembleRegressor", REGRESSOR | {"nodes_truenodeids": [9] * 6}, "no node 9"),
        ("TreeEnsembleRegressor", REGRESSOR | {"nodes_nodeids": [0] * 6}, "twice"),
        ("TreeEnsembleRegressor", REGRESSOR | {"nodes_featureids": [3] * 6}, "needs 4 features"),
        ("TreeEnsembleRegressor", REGRESSOR | {"nodes_featureids": [-1] * 6}, "feature -1"),
        ("TreeEnsembleRegressor", REGRESSOR | {"nodes_values": [1.0]}, "needs 6"),
        ("TreeEnsembleRegressor", REGRESSOR | {"n_targets": 1}, "target 1"),
        ("TreeEnsembleRegressor", REGRESSOR | {"base_values": [1.0] * 3}, "3 base values"),
        ("TreeEnsembleClassifier", stumps("class"), "no class labels"),
        ("TreeEnsemble", ENSEMBLE | {"nodes_trueleafs": [0]}, "cycle"),
        ("TreeEnsemble", ENSEMBLE | {"nodes_truenodeids": [1]}, "leaf 1"),
        ("TreeEnsemble", ENSEMBLE | {"tree_roots": [1]}, "node 1"),
        (
            "TreeEnsemble",
            ENSEMBLE | {"nodes_modes": numpy_helper.from_array(np.uint8([6]))},
            "sets",
        ),
        ("LinearRegressor", {"coefficients": [1.0] * 2}, "needs 2 features"),
        ("LinearRegressor", {"coefficients": [1.0] * 3, "targets": 2}, "do not make 2"),
        ("SVMClassifier", MACHINE | {"vectors_per_class": [1, 2]}, "3 support vectors"),
        ("SVMClassifier", MACHINE | {"prob_a": [1.0]}, "do not fit 2 classes"),
        ("OneHotEncoder", {"cats_int64s": [0], "zeros": 0}, "none of the categories"),
        ("OneHotEncoder", {"cats_strings": ["a"]}, "cannot be float32"),
        ("LabelEncoder", {"keys_floats": [1.0], "values_int64s": [1, 2]}, "2 values"),
        ("Scaler", {"scale": [1.0, 2.0]}, "does not broadcast"),
    ],
)
def test_bad_nodes(op, attributes, message):
    model, feeds = one_node(op, GRID, **attributes)
    with pytest.raises(IngotError, match=message):
        load(model).run(feeds)
