from .features.store import FeatureStore as FeatureStore
from .graphs import GraphBatcher as GraphBatcher
from .results import to_pyg as to_pyg
from .visdial import DialogBatch as DialogBatch
from .visdial import VisDial as VisDial
from .vocabulary import Vocabulary as Vocabulary
from .vqa.dataset import VQA as VQA
from .vqa.dataset import VqaBatch as VqaBatch
