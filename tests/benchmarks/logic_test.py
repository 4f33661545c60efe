"""The benchmark's statistics, parsing and tables, on figures made up for the purpose."""

import json
import tempfile
import time
import unittest
from pathlib import Path

from bench import report, without_gpu
from bench.answers import Expectation, mismatch, read_results, shortfalls
from bench.cells import Table
from bench.command import setups_of
from bench.process import Clock
from bench.setups import all_setups
from bench.stats import Estimate, estimate
from bench.targets import gpu_rows, judge
from bench.workloads import all_workloads

WORKLOADS = {w.name: w for w in all_workloads()}
ROWS = {row.name: row for row in gpu_rows(WORKLOADS["saxpy"])}


def table_of(quantity, **setups):
    """Each setup has a value or a list of them, by workload."""
    table = Table(baselines={setup.name: setup.baseline for setup in all_setups()})
    for setup, values in setups.items():
        for workload, value in values.items():
            cell = table.cell(setup.replace("_", "-"), workload)
            cell.samples[quantity] = value if isinstance(value, list) else [value]
            cell.runs = 1
    return table


def judged(row, table):
    return [judge(target, table) for target in ROWS[row].targets]


class Statistics(unittest.TestCase):
    def test_an_outlier_moves_neither_median_nor_spread(self):
        self.assertEqual(estimate([4, 1000, 2, 1, 3]), Estimate(3, 2, 5))

    def test_few_samples(self):
        self.assertIsNone(estimate([]))
        self.assertEqual(estimate([7]), Estimate(7, 0, 1))
        self.assertEqual(estimate([1, 3]), Estimate(2, 1, 2))


class Sources(unittest.TestCase):
    def test_the_warp_accesses_of_full_sizes(self):
        self.assertEqual(WORKLOADS["saxpy"].global_accesses, 3 * 2**24 // 32)
        self.assertEqual(WORKLOADS["matmul"].global_accesses, 65 * 2**15)
        self.assertEqual(WORKLOADS["triton_matmul"].global_bytes, 2 * 4096**2 * (32 + 32 + 1))


class Answers(unittest.TestCase):
    SUMMARY = {
        "type": "summary",
        "launches": {"probed": 2, "skipped": 0},
        "events": {"delivered": 0, "lost": 0},
        "skipped": [],
    }

    def results(self, *counts, **summary):
        rows = [
            {"type": "aggregate", "probe": "p", "key": {"kernel": "k"}, "values": {"n": n}}
            for n in counts
        ]
        lines = [json.dumps(line) for line in [*rows, self.SUMMARY | summary]]
        return read_results("\n".join(["==PROF== Connected", '{"type":"aggre', *lines]))

    def test_rows_add_up_and_must_be_exact(self):
        wanted = Expectation("p", "n", 50)
        self.assertIsNone(mismatch(self.results(60, 40), "k", wanted, launches=2))
        for wrong in (99, 101):
            self.assertIn(
                f"n = {wrong}, for exactly 100", mismatch(self.results(wrong), "k", wanted, 2)
            )
        self.assertIsNotNone(mismatch(self.results(100), "other", wanted, 2))

    def test_a_sample_may_be_off_by_chance_but_not_by_a_factor(self):
        wanted = Expectation("p", "n", 64_000_000)
        self.assertIsNone(mismatch(self.results(1_004_000), "k", wanted, 1, rate=64))
        for wrong in (0, 900_000, 1_100_000, 64_000_000):
            self.assertIsNotNone(mismatch(self.results(wrong), "k", wanted, 1, rate=64))

    def test_skips_and_losses_spoil_a_run(self):
        self.assertEqual(shortfalls(self.results(), "k", is_probed=True), [])
        self.assertEqual(shortfalls(self.results(), "k", is_probed=False), ["launches were probed"])
        skipped = self.results(skipped=[{"kernel": "k", "launches": 1, "reason": "registers"}])
        self.assertEqual(shortfalls(skipped, "k", True), ["it ran unprobed: registers"])
        self.assertEqual(shortfalls(skipped, "other", True), [])
        lost = self.results(events={"delivered": 0, "lost": 3})
        self.assertEqual(shortfalls(lost, "k", True), ["3 events were lost"])
        self.assertEqual(shortfalls(read_results(""), "k", True), ["the results have no summary"])


class Targets(unittest.TestCase):
    def light(self):
        return table_of(
            "kernel",
            plain={"saxpy": 100, "matmul": 200, "tiny": 2},
            mem_bytes={"saxpy": [107, 108, 109], "matmul": 150, "tiny": 20},
        )

    def test_the_mean_is_geometric_and_leaves_out_the_one_block_launch(self):
        mean, worst, *inst_mix = judged("light", self.light())
        self.assertAlmostEqual(mean.value, 0.9)
        self.assertAlmostEqual(worst.value, 1.08)
        self.assertEqual([mean.verdict, worst.verdict], ["met", "met"])
        self.assertEqual({each.verdict for each in inst_mix}, {"not measured"})

    def test_a_miss_a_gap_and_a_wrong_answer_all_show(self):
        table = self.light()
        table.cell("mem-bytes", "saxpy").samples["kernel"] = [111]
        table.cell("mem-bytes", "spmv").failure = "status 1: a | b"
        self.assertEqual(report.verdict_text(judged("light", table)[1]), "missed, on 2 of 3")
        table.cell("mem-bytes", "matmul").note_wrong("too few")
        self.assertEqual(judged("light", table)[0].verdict, "wrong answer")
        text = report.markdown({}, [ROWS["light"]], table)
        self.assertIn(
            "| mem-bytes | 1.110x, 111 us | 0.750x, 150 us WRONG | 10x, 20 us | failed |", text
        )
        self.assertIn("- mem-bytes on spmv: status 1: a | b\n", text)
        stored = json.loads(report.as_json({}, [ROWS["light"]], table))
        self.assertEqual(stored["targets"][0]["verdict"], "wrong answer")
        self.assertEqual(stored["cells"][0]["samples"], {"kernel": [100]})

    def test_units(self):
        table = table_of("whole", regular={"saxpy": 3 * 2**19 / 250}, scattered={"spmv": 1000})
        table.cell("scattered", "spmv").samples["trace_bytes"] = [4e6]
        table.cell("scattered", "spmv").samples["events"] = [1e6]
        records, addresses, written = judged("sustained", table)
        self.assertEqual((round(addresses.value, 6), addresses.verdict), (8, "met"))
        self.assertEqual((round(records.value), records.verdict), (250, "missed"))
        self.assertEqual((round(written.value, 6), written.verdict), (4, "missed"))

        table = table_of("first", plain_single={"saxpy": 300}, cold={"saxpy": 45_300})
        table.cell("cold", "saxpy").samples["assembly"] = [20_000]
        self.assertEqual(judged("first-launch", table)[0].value, 25)

        table = table_of("whole", plain={"tiny": 3.5}, mem_bytes={"tiny": 4.25})
        self.assertEqual(judged("launch", table)[0].value, 0.75)

        table = table_of("whole", coalescing={"saxpy": 100}, ncu_source={"saxpy": 120_000})
        self.assertEqual(judged("analysis", table)[2].value, 1200)

    def test_the_host_trace_is_judged_on_long_kernels(self):
        table = table_of(
            "whole", plain={"saxpy": 80, "matmul": 200}, host_trace={"saxpy": 160, "matmul": 202}
        )
        table.cell("plain", "saxpy").samples["kernel"] = [75]
        table.cell("plain", "matmul").samples["kernel"] = [199]
        self.assertEqual(judged("host-trace", table)[0].value, 1.01)

    def test_proton_is_compared_with_its_own_plain_run(self):
        table = table_of("whole", plain={"triton_matmul": 1}, proton_scopes={"triton_matmul": 600})
        table.cell("proton-scopes", "triton_matmul").samples["plain_whole"] = [200]
        self.assertEqual(table.ratio("proton-scopes", "triton_matmul", "whole").median, 3)

    def test_every_setup_has_a_row_and_follows_its_baseline(self):
        names = [setup.name for setup in all_setups()]
        self.assertEqual([setup.name for setup in setups_of(list(ROWS.values()))], names)
        for row in ROWS.values():
            self.assertLessEqual(row.setups(), set(names))
        for setup in all_setups():
            if setup.baseline:
                self.assertLessEqual(names.index(setup.baseline), names.index(setup.name))


class Assembly(unittest.TestCase):
    def test_the_log_of_ptxas(self):
        log = """ptxas info    : (C7510) Potential Performance Loss: wgmma.mma_async instructions are serialized
            8 bytes stack frame, 12 bytes spill stores, 16 bytes spill loads
            ptxas info    : Used 40 registers, used 1 barriers, 8192 bytes smem
            0 bytes stack frame, 4 bytes spill stores, 4 bytes spill loads"""  # noqa: E501
        self.assertEqual(
            without_gpu.read_ptxas_log(log, 256, 100),
            {
                "registers": 40,
                "spill_bytes": 16,
                "shared_bytes": 8292,
                "occupancy": 0.75,
                "serialised": True,
            },
        )

    def test_the_registers_that_keep_occupancy(self):
        self.assertEqual(without_gpu.most_registers(12, 256, 0), 32)
        self.assertEqual(without_gpu.most_registers(33, 1024, 0), 64)
        self.assertEqual(without_gpu.most_registers(40, 256, 96 << 10), 128)  # Two blocks fit.


class Steps(unittest.TestCase):
    def run_step(self, *command, budget=600, timeout=600):
        with tempfile.TemporaryDirectory() as folder:
            return Clock(budget, timeout).run(command, Path(folder))

    def test_failures_are_named(self):
        self.assertEqual(self.run_step("no-such-tool").failure, "no-such-tool was not found")
        step = self.run_step("sh", "-c", "echo ==ERROR== no counters; echo sorry >&2; exit 3")
        self.assertEqual(step.failure, "status 3: ==ERROR== no counters sorry")
        self.assertEqual(self.run_step("true", budget=0).failure, "the benchmark's time was up")

    def test_a_step_that_hangs_is_ended(self):
        start = time.monotonic()
        step = self.run_step("sh", "-c", "sleep 300 & sleep 300", timeout=1)
        self.assertEqual(step.failure, "no end in 1 s")
        self.assertLess(time.monotonic() - start, 200)


if __name__ == "__main__":
    unittest.main()
