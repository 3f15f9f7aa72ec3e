from matplotlib.image import imread


def test_demo_gives_both_verdicts_a_fit_a_check_and_three_figures(cli, tmp_path):
    done = cli("demo", "-o", tmp_path / "new")
    assert done.exit_code == 0, done.stderr
    differ, alike, fit, check = (
        done.stdout.split(f"\n{n}. ")[1].split(f"\n{n + 1}. ")[0] for n in range(1, 5)
    )
    assert "p = 0.001" in differ
    assert "No difference" in alike
    assert "flavanoids" in fit
    assert "does not fit" in check
    assert [imread(path).std() > 0.05 for path in (tmp_path / "new").iterdir()] == [True] * 3


def test_demo_refuses_a_folder_it_cannot_make(cli, tmp_path):
    (tmp_path / "file").touch()
    done = cli("demo", "-o", tmp_path / "file")
    assert (done.exit_code, done.stdout) == (2, "")
    assert "Cannot make the folder" in done.stderr
