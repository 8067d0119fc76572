"""Writes the files of this folder that come from scikit-learn, XGBoost and LightGBM. Their data is random.

pip install scikit-learn skl2onnx xgboost lightgbm onnxmltools; python from_sklearn.py
"""

from pathlib import Path

import lightgbm
import numpy as np
import onnxmltools
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import decomposition, ensemble, impute, linear_model, neural_network, preprocessing, svm, tree
from sklearn.pipeline import make_pipeline

random = np.random.default_rng(0)
X = random.normal(size=(200, 5)).astype(np.float32)
HOLED = np.where(random.random(X.shape) < 0.1, np.nan, X)
VALUE = X[:, 0] * X[:, 1] + X[:, 2]
TWO, THREE = (VALUE > 0).astype(int), np.digitize(VALUE, [-0.5, 0.5])
SMALL = {"n_estimators": 3, "max_depth": 3, "random_state": 0}

SCIKIT_LEARN = {
    "forest": ensemble.RandomForestClassifier(**SMALL).fit(HOLED, 10 * THREE + 1),
    "binary_tree": tree.DecisionTreeClassifier(max_depth=4, random_state=0).fit(X, np.array(["no", "yes"])[TWO]),
    "boosting": ensemble.GradientBoostingClassifier(**SMALL).fit(X, TWO),
    "extra_trees": ensemble.ExtraTreesRegressor(**SMALL).fit(X, np.stack([VALUE, X[:, 3]], 1)),
    "logistic": make_pipeline(
        impute.SimpleImputer(), preprocessing.StandardScaler(), linear_model.LogisticRegression()
    ).fit(HOLED, THREE),
    "linear_svm": svm.LinearSVC(random_state=0).fit(X, TWO),
    "ridge": make_pipeline(
        preprocessing.MinMaxScaler(), preprocessing.Normalizer(), decomposition.PCA(3), linear_model.Ridge()
    ).fit(X, VALUE),
    "perceptrons": neural_network.MLPClassifier((6,), max_iter=20, random_state=0).fit(X, TWO),
}
FILES = {name: skl2onnx.to_onnx(model, X[:1]) for name, model in SCIKIT_LEARN.items()}
INPUTS = [("X", FloatTensorType([None, 5]))]
for kind, labels in ("binary", TWO), ("classes", THREE):
    boosted = xgboost.XGBClassifier(**SMALL).fit(HOLED, labels)
    FILES[f"xgboost_{kind}"] = onnxmltools.convert_xgboost(boosted, initial_types=INPUTS)
    boosted = lightgbm.LGBMClassifier(**SMALL, verbose=-1).fit(HOLED, labels)
    FILES[f"lightgbm_{kind}"] = onnxmltools.convert_lightgbm(boosted, initial_types=INPUTS)
coded = np.column_stack([random.integers(0, 5, len(X)), X[:, 1:]])
boosted = lightgbm.LGBMRegressor(**SMALL, verbose=-1, min_data_per_group=5, cat_smooth=1)
boosted.fit(coded, coded[:, 0] % 2 + VALUE / 4, categorical_feature=[0])
FILES["lightgbm_categories"] = onnxmltools.convert_lightgbm(boosted, initial_types=INPUTS)

for name, proto in FILES.items():
    Path(__file__).with_name(f"{name}.onnx").write_bytes(proto.SerializeToString())
