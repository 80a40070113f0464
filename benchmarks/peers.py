"""The same network in pyAgrum and pgmpy, built through their APIs so that it keeps double precision."""

import numpy as np
import pyagrum

AGRUM_ENGINES = (pyagrum.LazyPropagation, pyagrum.VariableElimination)


def to_agrum(net):
    model = pyagrum.BayesNet()
    for name, states in net.states.items():
        model.add(pyagrum.LabelizedVariable(name, name, list(states)))
    for name, parents in net.parents.items():
        # pyAgrum's first parent varies fastest, after the variable itself.
        for parent in reversed(parents):
            model.addArc(parent, name)
        model.cpt(name).fillWith(net.cpts[name].values.ravel().tolist())
    return model


def agrum_posterior(engine, target, evidence):
    engine.setEvidence(evidence)
    engine.setTargets({target})
    return engine.posterior(target).toarray()


def agrum_marginals(engine, variables, evidence):
    engine.setEvidence(evidence)
    engine.makeInference()
    return [engine.posterior(name).toarray() for name in variables]


def agrum_rows(engine, target, cases):
    engine.setTargets({target})
    posteriors = []
    for evidence in cases:
        engine.setEvidence(evidence)
        posteriors.append(engine.posterior(target).toarray())
    return np.array(posteriors)


def pgmpy_engine(net):
    from pgmpy.factors.discrete import TabularCPD
    from pgmpy.inference import VariableElimination
    from pgmpy.models import DiscreteBayesianNetwork

    model = DiscreteBayesianNetwork()
    model.add_nodes_from(net.variables)
    model.add_edges_from((parent, name) for name, parents in net.parents.items() for parent in parents)
    for name, cpt in net.cpts.items():
        size, names = len(cpt.states), {v: list(net.states[v]) for v in (name, *cpt.parents)}
        columns = cpt.values.reshape(-1, size).T
        model.add_cpds(TabularCPD(name, size, columns, list(cpt.parents), list(cpt.values.shape[:-1]), names))
    return VariableElimination(model)


def pgmpy_posterior(engine, target, evidence):
    return engine.query([target], evidence, show_progress=False).values
