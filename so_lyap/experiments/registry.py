"""Every component by name. A run stores these names, and never a path to code.

Each class is a dataclass whose fields are its config keys. The outer keys are folders of `conf/`;
a YAML file there is a choice, which names one of these as its `kind` and sets some fields.
"""

KINDS = {
    "experiment": {
        "resnet": "so_lyap.experiments.resnet:ResNet",
        "roa": "so_lyap.experiments.roa:Roa",
    },
    "reproduction": {
        "resnets": "so_lyap.experiments.resnet_study:ResNetStudy",
        "lyapunov": "so_lyap.experiments.reproduce_lyapunov:LyapunovFigure",
        "dexp": "so_lyap.experiments.reproduce_dexp:DexpFigure",
    },
    "system": {
        "pendulum": "so_lyap.systems:Pendulum",
        "rigid_body": "so_lyap.systems:RigidBody",
        "van_der_pol": "so_lyap.systems:VanDerPol",
        "two_machine": "so_lyap.systems:TwoMachine",
        "custom": "so_lyap.systems:Custom",
    },
    "method/roa": {
        "default": "so_lyap.roa:DefaultMethod",
        "paper": "so_lyap.roa:PaperMethod",
        "quadratic": "so_lyap.roa:QuadraticMethod",
    },
    "model/roa": {
        "group": "so_lyap.roa:GroupModel",
        "log": "so_lyap.roa:LogModel",
    },
    "method/resnet": {
        "default": "so_lyap.resnet.marquardt:Marquardt",
        "paper": "so_lyap.resnet.sgd:Sgd",
    },
    "model/resnet": {
        "manifold": "so_lyap.resnet.models:ManifoldModel",
        "classical": "so_lyap.resnet.models:ClassicalModel",
        "mlp": "so_lyap.resnet.models:MlpModel",
        "no_change": "so_lyap.resnet.models:NoChangeModel",
    },
    "dexp": {
        "dexp": "so_lyap.roa:Dexp",
    },
}
