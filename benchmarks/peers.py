"""The same network in pyAgrum and pgmpy, built through their APIs so that it keeps double precision."""

import numpy as np
import pyagrum

AGRUM_ENGINES = (pyagrum.LazyPropagation, pyagrum.VariableElimination)
AGRUM_FIELD_ENGINE = pyagrum.ShaferShenoyMRFInference


def agrum_field(net):
    """A Markov network. pyAgrum takes one factor for each set of variables, and its first axis is fastest."""
    field, merged = pyagrum.MarkovRandomField(), {}
    for name, states in net.states.items():
        field.add(pyagrum.LabelizedVariable(name, name, list(states)))
    for factor in net.factors:
        key = frozenset(factor.variables)
        merged[key] = merged[key] * factor if key in merged else factor
    for factor in filter(lambda factor: factor.variables, merged.values()):
        table = field.addFactor(list(factor.variables))
        axes = [factor.variables.index(name) for name in reversed(table.names)]
        table.fillWith(factor.values.transpose(axes).ravel().tolist())
    return field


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
    from pgmpy.inference import VariableElimination

    return VariableElimination(net.to_pgmpy())


def pgmpy_posterior(engine, target, evidence):
    return engine.query([target], evidence, show_progress=False).values
