"""The public choice of a partition scheme."""

from bayeslie.catalogue.partitioned import Partitioned
from bayeslie.data import AlignmentSource, Part, PartitionSource, TreeSource, read_alignment, read_partitions
from bayeslie.errors import check_choice
from bayeslie.inference.ml.maximum import refit, warn_if_unconverged
from bayeslie.inference.prepare import prepare
from bayeslie.inference.runtime.workers import working
from bayeslie.inference.selection.search import FIRST_MODEL
from bayeslie.inference.site_models.parts import Scheme, choose_scheme
from bayeslie.inference.site_models.processes import Choices
from bayeslie.inference.site_models.trials import CRITERIA, Trials, penalty_of
from bayeslie.progress import progress
from bayeslie.results.fit import Fit

# IQ-TREE and RAxML-NG have no +I2.
_CHOICES = Choices(invariants=(None, "shared"))


def select_partitions(
    alignment: AlignmentSource,
    partitions: PartitionSource,
    *,
    tree: TreeSource | None = None,
    criterion: str = "bic",
    merge: bool = True,
    progressbar: bool = True,
) -> Fit:
    """Choose a model for each part, and merge the parts that are alike, by "bic", "aicc" or "aic".

    The parts share the tree's lengths, each at a rate of its own. Their models are GTR and its submodels
    with +I, +G and +R, and any that a file of `partitions` names are ignored. `fit.model` goes into any other
    function, and `export` writes the scheme for IQ-TREE and RAxML-NG to a file that ends in .part.
    """
    check_choice("criterion", criterion, CRITERIA)
    alignment = read_alignment(alignment)
    parts = {name: part.sites for name, part in read_partitions(partitions, alignment).items()}
    with working(), progress(0, "search", "fits", progressbar) as bar:
        inputs = prepare(alignment, tree, None)
        sites = inputs.sites(rooted=False)
        trials = Trials.on(inputs, penalty_of(criterion, sites), bar)
        trials.fit(FIRST_MODEL)
        scheme = Scheme(trials, sites, parts)
        scheme.begin(FIRST_MODEL, trials.start(FIRST_MODEL))
        best = choose_scheme(scheme, _CHOICES, merge=merge)
        if not isinstance(best, Partitioned):
            whole = {name: Part(columns) for name, columns in scheme.columns.items()}
            source, best = trials.fits[best], Partitioned(whole, dict.fromkeys(whole, best))
            trials.add(best, refit(trials.build(best), source))
        trials.finish(best)
    return warn_if_unconverged(trials.fits[best])
