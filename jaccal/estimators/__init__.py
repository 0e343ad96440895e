"""The pipeline as scikit-learn estimators. They need neither Prefect nor a store."""
