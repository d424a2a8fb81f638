"""Installs the four top-level folders under `intentrec`, so that they shadow nobody's packages."""

from pathlib import Path

from setuptools import find_packages, setup

FOLDERS = ("pipeline", "components", "models", "schemas")
PACKAGES = [
    f"intentrec.{package}" for package in find_packages() if package.split(".")[0] in FOLDERS
]

setup(
    name="intentrec",
    version="0.2.0",
    description="A TFX pipeline from interaction logs to a recommender for TF Serving",
    long_description=Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    python_requires=">=3.13,<3.14",
    packages=PACKAGES,
    package_dir={f"intentrec.{folder}": folder for folder in FOLDERS},
    package_data={f"intentrec.{folder}": ["py.typed"] for folder in FOLDERS}
    | {name: ["*.html"] for name in ("intentrec.components.report", "intentrec.pipeline.server")},
    install_requires=[
        "apache-beam[aws]",
        "deltalake>=1.8",
        "duckdb>=2",
        "fastapi",
        "filelock>=3.15",
        "httpx",
        "jinja2",
        "joblib",
        "kfp>=2.16",
        "kfp-kubernetes",
        "matplotlib>=3.7",
        "numpy",
        "pandas>=2",
        "prometheus-client",
        "psutil",
        "pyarrow>=18",
        "pydantic>=2",
        "pyyaml",
        "rich",
        "scikit-learn",
        "scipy",
        "tensorboard",  # tf.summary needs it, and TensorFlow 2.21 no longer brings it.
        "tensorflow",
        "tensorflow-recommenders>=0.7.7",
        "tensorflow-serving-api",
        "tf-keras",
        "tfx>=1.21,<1.22",
        "tzdata",
        "uvicorn[standard]",
    ],
    extras_require={
        "cluster": ["apache-beam[dask]"],
        "gpu": ["tensorflow[and-cuda]"],
        "dev": [
            "aiohttp",
            "apache-beam[dask]",
            "cryptography",
            "hypothesis",
            "import-linter",
            "kubernetes-validate",
            "mypy",
            "playwright",
            "py-rattler",
            "pytest",
            "pytest-xdist>=3.8",
            "ruff",
            "schemathesis",
            "types-PyYAML",
            "uv",
        ],
    },
    entry_points={"console_scripts": ["intentrec = intentrec.pipeline.cli.main:main"]},
)
