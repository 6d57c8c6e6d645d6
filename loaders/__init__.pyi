from .graphs import GraphBatcher as GraphBatcher
from .results import to_pyg as to_pyg
from .store import FeatureStore as FeatureStore
from .visdial import DialogBatch as DialogBatch
from .visdial import VisDial as VisDial
from .vocabulary import Vocabulary as Vocabulary
