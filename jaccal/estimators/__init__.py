"""The scikit-learn faces of the pipeline. They need neither Prefect nor a store."""
