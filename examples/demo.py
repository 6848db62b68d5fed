"""From a table to a report, on two real data sets that come with scikit-learn."""

import polars as pl
import rich
from sklearn.datasets import load_breast_cancer, load_diabetes

import gramian

cancer = load_breast_cancer()
tumours = pl.DataFrame(cancer.data, [name.replace(" ", "_") for name in cancer.feature_names])
tumours = tumours.with_columns(diagnosis=cancer.target_names[cancer.target])
print("Which of 30 measurements tell a malignant tumour? Cross-validation chooses the penalty.\n")
lasso = gramian.fit("diagnosis ~ .", tumours, family="binomial", alpha="1se")
rich.print(lasso.summary())

diabetes = load_diabetes(scaled=False)
patients = pl.DataFrame(diabetes.data, diabetes.feature_names)
patients = patients.with_columns(progression=diabetes.target)
print("\n\nWhat predicts the course of diabetes over a year?\n")
model = gramian.fit("progression ~ age + C(sex) + bmi + bp + s1 + s2 + s3 + s4 + s5", patients)
rich.print(model.summary())

model.report("demo-report.html", title="Diabetes progression")
print("\nWrote demo-report.html. Open it in a browser to see what to worry about in this fit.")
