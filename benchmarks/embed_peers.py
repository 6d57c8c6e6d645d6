"""TransE in three other libraries, each behind the same two methods: `epoch` over some triples, and `vectors`."""

import torch
from pykeen.losses import CrossEntropyLoss
from pykeen.models import TransE
from pykeen.training import SLCWATrainingLoop
from pykeen.triples import CoreTriplesFactory
from torch.nn import functional as F
from torch_geometric.nn import TransE as PygTransE
from torchkge.models import TransEModel


class PyKEEN:
    """Its own model, loop and sampler."""

    def __init__(self, entities, relations, dim, negatives, batch_size, rate, loss="crossentropy"):
        self.sizes, self.batch_size = (entities, relations), batch_size
        factory = CoreTriplesFactory.create(torch.zeros(1, 3, dtype=torch.long), *self.sizes)
        # Cross-entropy needs distances larger than unit vectors allow.
        options = (
            {"loss": CrossEntropyLoss(), "entity_constrainer": None}
            if loss == "crossentropy"
            else {"loss_kwargs": {"margin": loss}}
        )
        self.model = TransE(triples_factory=factory, embedding_dim=dim, scoring_fct_norm=2, random_seed=0, **options)
        self.loop = SLCWATrainingLoop(
            model=self.model,
            triples_factory=factory,
            optimizer=torch.optim.Adagrad(self.model.parameters(), rate),
            negative_sampler_kwargs={"num_negs_per_pos": negatives},
            automatic_memory_optimization=False,
        )

    def epoch(self, triples):
        factory = CoreTriplesFactory.create(triples, *self.sizes)
        self.loop.train(
            factory, self.loop._epoch + 1, self.batch_size, continue_training=True, use_tqdm=False, pin_memory=False
        )

    def vectors(self):
        return self.model.entity_representations[0](), self.model.relation_representations[0]()


class _OwnLoop:
    """PyG and TorchKGE leave the loop to the user."""

    def epoch(self, triples):
        for batch in triples[torch.randperm(len(triples))].split(self.batch_size):
            self.optimizer.zero_grad()
            true, false = self.scores(*batch.T)
            if self.loss == "crossentropy":  # Both keep entities at length 1, so scores need scaling.
                loss = -(15 * torch.cat([true[None], false])).log_softmax(0)[0].mean()
            else:
                loss = (self.loss - true + false).relu().mean()
            loss.backward()
            self.optimizer.step()


class PyG(_OwnLoop):
    """With sparse gradients, and its own sampler."""

    def __init__(self, entities, relations, dim, negatives, batch_size, rate, loss="crossentropy"):
        self.model = PygTransE(entities, relations, dim, p_norm=2, sparse=True)
        self.optimizer = torch.optim.Adagrad(self.model.parameters(), rate)
        self.negatives, self.batch_size, self.loss = negatives, batch_size, loss

    def scores(self, *triple):
        corrupted = self.model.random_sample(*(each.repeat(self.negatives) for each in triple))
        return self.model(*triple), self.model(*corrupted).view(self.negatives, -1)

    def vectors(self):
        return F.normalize(self.model.node_emb.weight), self.model.rel_emb.weight


class TorchKGE(_OwnLoop):
    def __init__(self, entities, relations, dim, negatives, batch_size, rate, loss="crossentropy"):
        self.model = TransEModel(dim, entities, relations, "L2")
        self.optimizer = torch.optim.Adagrad(self.model.parameters(), rate)
        self.negatives, self.batch_size, self.loss = negatives, batch_size, loss

    def scores(self, head, relation, tail):
        heads, tails = head.repeat(self.negatives), tail.repeat(self.negatives)
        others, at_head = torch.randint_like(heads, self.model.n_ent), torch.rand(len(heads)) < 0.5
        true, false = self.model(
            head, tail, relation, torch.where(at_head, others, heads), torch.where(at_head, tails, others)
        )
        return true[: len(head)], false.view(self.negatives, -1)

    def vectors(self):
        return F.normalize(self.model.ent_emb.weight), self.model.rel_emb.weight


PEERS = {"PyKEEN": PyKEEN, "PyG": PyG, "TorchKGE": TorchKGE}
