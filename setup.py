from pathlib import Path

from setuptools import find_namespace_packages, setup

lines = Path(__file__).with_name('requirements.txt').read_text().splitlines()
requirements = [line for line in lines if line and not line.startswith('#')]
# An extra, because a hard dependency would overwrite a user's compiled mmcv.
lite = [line for line in requirements if line.startswith('mmcv-lite')]

# Git holds the configs once, at the top level. The wheel holds them in the package.
config_folders = find_namespace_packages('configs', exclude=['*__pycache__'])

setup(
    packages=[
        *find_namespace_packages(include=['mmseg_ext*'], exclude=['*__pycache__']),
        *(f'mmseg_ext.configs.{folder}' for folder in config_folders),
    ],
    package_dir={'mmseg_ext': 'mmseg_ext', 'mmseg_ext.configs': 'configs'},
    package_data={'': ['*.md', '*.pth', 'py.typed']},
    install_requires=[line for line in requirements if line not in lite],
    extras_require={
        'lite': lite,
        'onnx': ['onnx', 'onnxruntime', 'onnxscript'],
        'dev': [
            'hypothesis',
            'import-linter',
            'mypy',
            'pytest',
            'pytest-xdist',
            'ruff',
        ],
    },
)
