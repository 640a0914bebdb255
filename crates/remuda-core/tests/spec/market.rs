use proptest::prelude::*;
use remuda_core::market::{GpuRequest, Gpus, Money, Needs, Offer};

fn meets(request: &str, spelling: &str, count: u32, mib: Option<u64>) -> bool {
    let offer = Offer { gpus: Some(Gpus::recognise(spelling, count, mib)), ..Offer::default() };
    Needs { gpu: Some(&request.parse().unwrap()), ..Needs::default() }.are_met_by(&offer)
}

#[test]
fn each_clouds_spelling_is_one_model_with_its_nominal_memory() {
    for (spelling, mib, expected) in [
        ("L4", Some(22_888), "1x L4 24GB"),
        ("A10G", Some(22_888), "1x A10G 24GB"),
        ("nvidia_l40s", None, "1x L40S 48GB"),
        ("A100", Some(81_920), "1x A100 80GB"),
        ("NVIDIA A100-SXM4-80GB", None, "1x A100 80GB SXM"),
        ("gpu_a100_pcie", None, "1x A100 40GB PCIe"),
        ("NVIDIA H100 NVL", None, "1x H100 94GB NVL"),
        ("H100", Some(95_830), "1x H100 94GB NVL"),
        ("NVIDIA GH200 480GB", None, "1x GH200 96GB"),
        ("RTX PRO Server 6000", None, "1x RTXPRO6000 96GB"),
        ("GP100GL [Tesla P100 PCIe 16GB]", None, "1x P100 16GB PCIe"),
        ("gpu_rtx_6000", None, "1x RTX6000 24GB"),
        ("nvidia_rtx6000_ada", None, "1x RTX6000Ada 48GB"),
        ("amd_mi300x", None, "1x MI300X 192GB"),
        ("L4", Some(5722), "1x L4 6GB slice"),
        ("a100-3g.20gb", None, "1x A100 20GB slice"),
        ("NVIDIA Z9", Some(10_240), "1x NVIDIA Z9 10GB"),
    ] {
        assert_eq!(Gpus::recognise(spelling, 1, mib).to_string(), expected);
    }
}

#[test]
fn requests_match_as_their_users_expect() {
    let machines = [
        ("L4", 1, 22_888),
        ("A100", 4, 40_960),
        ("A100", 4, 81_920),
        ("A100", 2, 40_960),
        ("H100", 8, 81_920),
        ("MI300X", 1, 196_608),
        ("L4", 1, 5722),
    ];
    for (request, expected) in [
        ("H100", "....x.."),
        ("h100:8", "....x.."),
        ("H100:4", "......."),
        ("a100-80gb:4", "..x...."),
        ("A100 : 80 GB", "..x...."),
        ("A100,H100:2", "...x..."),
        ("A100:2+", ".xxx..."),
        ("L4", "x......"),
        ("24GB", "x......"),
        ("24GB+", "xxxxxx."),
        ("24GB..", "xxxxxx."),
        ("..24GB", "x.....x"),
        ("40GB..80GB:2", "...x..."),
        ("nvidia:80GB+:8", "....x.."),
        ("AMD", ".....x."),
        ("2..4", ".xxx..."),
    ] {
        let mark =
            |(model, count, mib)| if meets(request, model, count, Some(mib)) { 'x' } else { '.' };
        assert_eq!(String::from_iter(machines.map(mark)), expected, "{request}");
    }
}

#[test]
fn names_are_read_as_people_nvidia_smi_and_the_clouds_write_them() {
    for (written, meaning) in [
        ("8xH100", "H100:8"),
        ("8x H100", "H100:8"),
        ("8 × h100", "H100:8"),
        ("H100 x 8", "H100:8"),
        ("gpu-h100x8", "H100:8"),
        ("MI300Xx8", "MI300X:8"),
        ("8x80GB", "80GB:8"),
        ("8x H100 80GB SXM", "H100-SXM-80GB:8"),
        ("gpu_8x_h100_sxm5", "H100-SXM:8"),
        ("H100-PCIe", "H100-PCIe"),
        ("H100NVL:2", "H100-NVL-94GB:2"),
        ("A100-SXM4-80GB", "A100-SXM-80GB"),
        ("A100 (40 GB SXM4)", "A100-SXM-40GB"),
        ("A100 80 GB", "A100-80GB"),
        ("NVIDIA A100 80GB PCIe", "A100-PCIe-80GB"),
        ("NVIDIA H100 80GB HBM3", "H100-80GB"),
        ("nvidia-h100-mega-80gb", "H100-80GB"),
        ("Tesla V100S-PCIE-32GB", "V100-PCIe-32GB"),
        ("NVIDIA GH200 480GB", "GH200-96GB"),
        ("NVIDIA GB200 NVL72", "GB200"),
        ("NVIDIA GeForce RTX 4090", "RTX4090"),
        ("2xRTX4090", "RTX4090:2"),
        ("NVIDIA RTX 6000 Ada Generation", "RTX6000Ada"),
        ("NVIDIA RTX PRO 6000 Blackwell Server Edition", "RTXPRO6000"),
        ("AMD Instinct MI300X VF", "MI300X"),
    ] {
        let request = written.parse::<GpuRequest>().map(|it| it.to_string());
        assert_eq!(request.as_deref(), Ok(meaning), "{written}");
    }
}

#[test]
fn a_form_is_honoured_where_the_cloud_gives_it() {
    let machines = ["H100 SXM5", "H100 PCIe", "H100 NVL", "H100 80GB"];
    for (request, expected) in
        [("H100", "xxxx"), ("H100-SXM", "x..x"), ("H100-PCIe", ".x.x"), ("H100-NVL", "..x.")]
    {
        let mark = |name| if meets(request, name, 1, None) { 'x' } else { '.' };
        assert_eq!(String::from_iter(machines.map(mark)), expected, "{request}");
    }
    let request: GpuRequest = "H100-PCIe".parse().unwrap();
    let unchecked = machines.map(|it| request.unchecked_form(&Gpus::recognise(it, 1, None)));
    assert_eq!(unchecked.map(|it| it.is_some()), [false, false, false, true]);
}

#[test]
fn a_bad_request_names_the_fix() {
    for (request, expected) in [
        ("H10O:8", "did you mean `H100`?"),
        ("nvida", "did you mean `nvidia`?"),
        ("A100-90GB", "write `A100-40GB` or `A100-80GB`"),
        ("A100-40GB+", "unknown GPU"),
        ("H100:-1", "not a count"),
        ("H100:0.5", "not a count"),
        ("H100:8:8", "the count is given twice"),
        ("8xH100:4", "the count is given twice"),
        ("H100:", "a part is empty"),
        ("amd:H100", "another vendor's"),
        ("80GB..40GB", "backwards"),
        ("24QB", "not an amount of memory"),
    ] {
        let error = request.parse::<GpuRequest>().unwrap_err();
        assert!(error.contains(expected), "{request}: {error}");
    }
}

#[test]
fn amounts_are_read_exactly_and_never_shown_as_free() {
    for (written, shown) in [
        ("120", "$120.00"),
        (" $2.5 ", "$2.50"),
        ("0.526 USD", "$0.526"),
        ("0", "$0.00"),
        ("1e-9", "$0.0001"),
    ] {
        assert_eq!(written.parse::<Money>().unwrap().to_string(), shown);
    }
    for refused in ["-1", "$-1", "1,50", "1,000", "€5", "NaN", "inf", "", "1e30", "5/h"] {
        assert!(refused.parse::<Money>().is_err(), "{refused}");
    }
    assert_eq!("0.1".parse::<Money>().unwrap() * 3, "0.3".parse().unwrap());
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_request_is_stored_as_what_it_means(text in r"((nvidia|amd|a100|H100-80GB|l4,t4|x|-sxm|nvl|[0-9]{1,2}|GB|\.\.|\+| |\PC):?){0,5}") {
        if let Ok(request) = text.parse::<GpuRequest>() {
            prop_assert_eq!(request.to_string().parse(), Ok(request));
        }
    }

    #[test]
    fn an_amount_is_stored_exactly(micros in 0..1_000_000_000_000_u64) {
        let amount = Money::from_dollars(micros as f64 / 1e6).unwrap();
        prop_assert_eq!(serde_json::from_str::<Money>(&serde_json::to_string(&amount)?)?, amount);
    }
}

#[test]
fn memory_is_rounded_up_only_by_what_a_cloud_reserves() {
    let sizes =
        [(512, 0), (627, 0), (1024, 1), (1536, 1), (3584, 3), (3840, 4), (7680, 8), (62_464, 61)];
    for (mib, gib) in sizes {
        let offer = Offer { memory_mib: Some(mib), ..Offer::default() };
        assert_eq!(offer.memory_gib(), Some(gib), "{mib} MiB");
    }
}
