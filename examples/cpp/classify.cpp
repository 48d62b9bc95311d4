// The main job in C++17, where handles free themselves and failures are exceptions.
//
//   cmake -B build && cmake --build build
//   build/classify photos/ new.jpg more-images/
#include <fewshot.h>

#include <iomanip>
#include <iostream>
#include <memory>
#include <stdexcept>
#include <vector>

namespace fewshot {

struct Error : std::runtime_error {
    explicit Error(fewshot_status code) : std::runtime_error(fewshot_last_error()), status(code) {
    }
    fewshot_status status;
};

inline void check(fewshot_status status) {
    if (status != FEWSHOT_OK)
        throw Error(status);
}

template <auto Free> struct Deleter {
    template <typename T> void operator()(T *handle) const noexcept {
        Free(handle);
    }
};

using Dataset = std::unique_ptr<fewshot_dataset, Deleter<fewshot_dataset_free>>;
using Backbone = std::unique_ptr<fewshot_backbone, Deleter<fewshot_backbone_free>>;
using Finetuner = std::unique_ptr<fewshot_finetuner, Deleter<fewshot_finetuner_free>>;
using Classifier = std::unique_ptr<fewshot_classifier, Deleter<fewshot_classifier_free>>;

// Every constructor of the library returns its handle through its last argument.
template <typename Handle, typename Constructor, typename... Arguments>
Handle make(Constructor constructor, Arguments... arguments) {
    typename Handle::pointer handle = nullptr;
    check(constructor(arguments..., &handle));
    return Handle(handle);
}

// The classifier keeps what it needs, so the other handles may end here.
Classifier fit(const char *folder) {
    const auto photos = make<Dataset>(fewshot_dataset_new);
    check(fewshot_dataset_add_classes(photos.get(), folder, nullptr));
    const auto backbone = make<Backbone>(fewshot_backbone_open, nullptr, nullptr);
    const auto finetuner = make<Finetuner>(fewshot_finetuner_new, nullptr, nullptr);
    return make<Classifier>(fewshot_finetuner_fit_images, finetuner.get(), backbone.get(),
                            photos.get(), nullptr, nullptr);
}

std::vector<fewshot_prediction> predict(const Classifier &classifier, const Dataset &images) {
    std::vector<fewshot_prediction> answers(fewshot_dataset_count(images.get()));
    check(fewshot_classifier_predict(classifier.get(), images.get(), nullptr, answers.data(),
                                     answers.size(), nullptr, 0));
    return answers;
}

} // namespace fewshot

int main(int argc, char **argv) {
    if (argc < 3) {
        std::cerr << "usage: " << argv[0] << " FOLDER_OF_CLASS_FOLDERS IMAGE|FOLDER...\n";
        return 2;
    }
    try {
        const auto images = fewshot::make<fewshot::Dataset>(fewshot_dataset_new);
        for (int i = 2; i < argc; i++)
            fewshot::check(fewshot_dataset_add_path(images.get(), argv[i], nullptr, nullptr));

        const auto classifier = fewshot::fit(argv[1]);
        const auto answers = fewshot::predict(classifier, images);
        const auto *classes = fewshot_classifier_prototypes(classifier.get());
        for (size_t i = 0; i < answers.size(); i++) {
            const char *name = nullptr;
            fewshot::check(fewshot_dataset_item(images.get(), i, &name, nullptr, nullptr));
            std::cout << fewshot_prototypes_label(classes, answers[i].class_index) << ' '
                      << std::fixed << std::setprecision(2) << answers[i].probability << ' ' << name
                      << '\n';
        }
    } catch (const std::exception &error) {
        std::cerr << error.what() << '\n';
        return 1;
    }
}
