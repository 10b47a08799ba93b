"""The scikit-learn estimators: a wrapper for any classifier, and three linear learners."""
