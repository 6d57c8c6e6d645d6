from .demo.run import run_demo as run_demo
from .dialog.evaluate import evaluate_dialog as evaluate_dialog
from .dialog.train import train_dialog as train_dialog
from .embed.data import triples_from_files as triples_from_files
from .embed.data import triples_from_graph as triples_from_graph
from .embed.experiment import open_experiment as open_experiment
from .embed.experiment import train_embedding as train_embedding
