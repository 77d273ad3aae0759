from compatgate.kube.currency import Currency


def listed_at(moment):
    currency = Currency(0)
    assert not currency.current(0)
    currency.listed(moment)
    return currency


def test_ordinary_renewals_leave_no_gap_even_in_a_busy_stream():
    currency = listed_at(0)
    for start in range(0, 40, 4):
        currency.watching(start + 0.05, 4)
        for pulse in range(1, 20):
            assert currency.current(start + pulse / 5)
            currency.drained(start + pulse / 5, silent=False)


def test_it_lapses_by_itself_in_a_process_that_was_frozen():
    currency = listed_at(0)
    currency.watching(0, 20)
    currency.drained(3, silent=True)
    assert currency.current(3.9)
    assert currency.staleness(8).seconds == 5


def test_silence_proves_nothing_after_the_watch_should_have_ended():
    currency = listed_at(0)
    currency.watching(0, 4)
    currency.drained(5.5, silent=True)
    assert not currency.current(5.5)


def test_only_a_list_mends_a_break():
    currency = listed_at(0)
    currency.broke("403")
    currency.watching(0.1, 4)
    currency.drained(0.5, silent=True)
    assert currency.staleness(0.5).why == "403"
    currency.listed(0.6)
    assert currency.current(0.7)


def test_after_a_slow_list_a_pause_in_the_backlog_is_not_its_end():
    currency = listed_at(0)
    currency.watching(30, 4)
    currency.drained(30.2, silent=False)
    assert not currency.current(30.2)
    currency.drained(30.6, silent=True)
    assert currency.current(30.6)
